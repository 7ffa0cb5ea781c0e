//go:build e2e

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"

	"ack-run/scripts/testhost"
)

// imageRoot packs programs of the host's own Debian packages, with their libraries, as the one layer of every test image.
const imageRoot = `
mkdir -p ~/image && cd ~/image
mkdir -p usr/bin usr/lib usr/lib64 etc data && mkdir -m 1777 tmp
ln -s usr/bin bin && ln -s usr/lib lib && ln -s usr/lib64 lib64
for program in /bin/busybox $programs; do echo $program; ldd $program | grep -o '/[^ ]*' || true; done | sort -u | sed 's|^/usr||; s|^|/usr|' |
	tar -ch -T - $folders | tar -x
for name in $(busybox --list); do test -e usr/bin/$name || ln -s busybox usr/bin/$name; done
printf 'root:x:0:0::/:/bin/sh\npostgres:x:999:999::/data:/bin/sh\n' >etc/passwd
cp ~/image-scripts/* $others usr/bin
tar --owner 0 --group 0 -cf ../layer.tar .`

// postgresStart switches user as the official image does.
const postgresStart = `#!/bin/sh -e
if [ "$(id -u)" = 0 ]; then
	chown -R postgres /data
	chmod 700 /data
	exec /usr/bin/setpriv --reuid 999 --regid 999 --clear-groups "$0"
fi
[ -e /data/PG_VERSION ] || { initdb --no-sync -A trust -D /data; echo 'host all all all trust' >>/data/pg_hba.conf; }
exec postgres -D /data -h '*' -k /tmp -c fsync=off -c jit=off
`

// reaper stands in for Ryuk, which Debian does not package, and speaks its protocol: each line is a filter. When the client is gone,
// it makes Ryuk's requests through the mounted socket, in Ryuk's order. Docker's client has the same library, which
// negotiates the API's version and encodes the filters.
const reaper = `#!/bin/sh
[ "$1" ] || { docker version >/dev/null || exit; (until netstat -ltn | grep -q :8080; do sleep 0.1; done; echo Started) & exec nc -ll -p 8080 -e "$0" client; }
while read -r line; do filter=$(echo "$line" | tr -d '\r'); echo ACK; done
[ "$filter" ] || exit 0
exec >/proc/1/fd/1 2>&1
containers=$(docker ps --all --no-trunc -f "$filter" --format '{{if ne (.Label "org.testcontainers.ryuk") "true"}}{{.ID}}{{end}}')
networks=$(docker network ls -q --no-trunc -f "$filter")
volumes=$(docker volume ls -q -f "$filter")
images=$(docker images -q --no-trunc -f "$filter")
docker rm --force --volumes $containers && docker network rm $networks && docker volume rm --force $volumes && docker rmi $images
echo "reaper's status: $?"
`

// registry is a real registry that looks like a public one, with TLS.
type registry struct {
	*site
	f     *Fixture
	local string // its URL on the host's loopback
	layer blob
}

type blob struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int    `json:"size"`
}

// withSubordinateIDs gives the user what useradd would.
func (f *Fixture) withSubordinateIDs() {
	for _, table := range []string{"/etc/subuid", "/etc/subgid"} {
		f.Root("sh", "-c", fmt.Sprintf("echo %s:%d:65536 >>%s", f.Name, f.UID<<17, table)).OK()
	}
}

// registry serves the image tools, with BusyBox and curl, and with postgres also the images postgres and reaper. It
// asks for a login if a password is given. The variable REGISTRY has its name.
func (f *Fixture) registry(postgres bool, password string) *registry {
	f.withSubordinateIDs()
	address := "127.0.0.1:" + freePort(f)
	f.Write("~/registry.yml", fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: %q, relativeurls: true}\n",
		f.Path("~/registry"), address))
	f.Start("docker-registry", "serve", f.Path("~/registry.yml"))
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	r := &registry{f: f, local: "http://" + address}
	r.site = f.site(testhost.Public, f.companyAuthority(), http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, given, _ := request.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, request)
	}))
	f.Setenv("REGISTRY=" + r.Name)

	f.Write("~/image-scripts/start-postgres", postgresStart)
	f.Write("~/image-scripts/reaper", reaper)
	contents := "programs=/usr/bin/curl folders=\n"
	if postgres {
		contents = `pg=$(ls -d /usr/lib/postgresql/* | tail -1); folders=/usr/share/postgresql/${pg##*/}; others=$(command -v docker)
			programs=$(echo /usr/bin/curl /usr/bin/setpriv $pg/bin/{initdb,postgres,psql} $pg/lib/{plpgsql,dict_snowball}.so)
			mkdir -p ~/image/usr/{bin,share/zoneinfo}; cp /usr/share/zoneinfo/UTC ~/image/usr/share/zoneinfo; ln -s $pg/bin/{initdb,postgres,psql} ~/image/usr/bin`
	}
	f.Run("bash", "-ec", contents+imageRoot).OK()
	layer, err := os.ReadFile(f.Path("~/layer.tar"))
	f.Check(err)
	f.Await(func() error { return r.send(http.MethodGet, "/v2/", "", nil, nil) })
	r.layer = r.upload("tools", "application/vnd.oci.image.layer.v1.tar", layer)
	r.push("tools", "sh")
	if postgres {
		r.push("postgres", "start-postgres")
		r.push("reaper", "reaper")
	}
	return r
}

func (r *registry) send(method, path, contentType string, body []byte, location *string) error {
	request, err := http.NewRequest(method, r.local+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if location != nil {
		*location = response.Header.Get("Location")
	}
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	return nil
}

func (r *registry) upload(image, mediaType string, data []byte) blob {
	b := blob{mediaType, fmt.Sprintf("sha256:%x", sha256.Sum256(data)), len(data)}
	var location string
	r.f.Check(r.send(http.MethodPost, "/v2/"+image+"/blobs/uploads/", "", nil, &location))
	r.f.Check(r.send(http.MethodPut, location+"&digest="+b.Digest, "application/octet-stream", data, nil))
	return b
}

func (r *registry) push(image, command string) {
	r.f.Check(r.send(http.MethodPost, "/v2/"+image+"/blobs/uploads/?from=tools&mount="+r.layer.Digest, "", nil, nil))
	config := r.upload(image, "application/vnd.oci.image.config.v1+json", fmt.Appendf(nil,
		`{"architecture": %q, "os": "linux", "created": "2026-01-01T00:00:00Z", "config": {"Cmd": [%q], "Env": ["PATH=/usr/bin"],
		"Labels": {"org.testcontainers.ryuk": "%t"}},
		"rootfs": {"type": "layers", "diff_ids": [%q]}, "history": [{"created": "2026-01-01T00:00:00Z"}]}`, runtime.GOARCH, command, image == "reaper", r.layer.Digest))
	blobs, err := json.Marshal(struct {
		SchemaVersion int    `json:"schemaVersion"`
		Config        blob   `json:"config"`
		Layers        []blob `json:"layers"`
	}{2, config, []blob{r.layer}})
	r.f.Check(err)
	r.f.Check(r.send(http.MethodPut, "/v2/"+image+"/manifests/latest", "application/vnd.oci.image.manifest.v1+json", blobs, nil))
}
