//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

// dockerRun is followed by a command for the image tools, with the project as its working folder.
const dockerRun = `docker run --rm -i -v "$PWD:/project" -w /project $REGISTRY/tools `

func withContainers(persona, script string, flags ...string) []string {
	return Launch(persona, "set -e\n"+script, append(flags, "--grant", "containers")...)
}

func TestStressContainers(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name string
		test func(*Fixture)
	}{
		{"file calls", containerFileCalls},
		{"streams", containerStreamsAndStatuses},
		{"as in Docker", containersBehaveAsInDocker},
		{"services", servicesStartInTheEngine},
		{"mappings after a kill", containerMappingsAfterAKill},
		{"open files", containerChangesOpenFiles},
		{"mappings and the floor", containerMappingsOutlastTheFloor},
		{"mappings at the end", containerMappingsOutlastTheRun},
		{"mappings that are lost", containerMappingsAreNamed},
		{"mappings at the process limit", containerMappingsAtTheProcessLimit},
		{"mappings when enforcement fails", containerMappingsWhenEnforcementFails},
		{"killed", containersDieWithTheRun},
		{"served tools", servicesProvideServers},
		{"two runs", containersOfTwoRuns},
		{"late sweep", containerSweepsAcrossSteps},
		{"network", containersFollowTheNetworkRules},
		{"limits", containersCountTowardLimits},
		{"root", containersOfRoot},
		{"new compose", containersWithNewCompose},
	}
	for _, c := range cases[:sized(7, len(cases))] {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.test(New(t))
		})
	}
}

// fileCalls prints the same in a container's bind as in a plain folder.
const fileCalls = `set -e; mkdir $1; cd $1; umask 027
mkdir -p a/b; echo one >a/b/f; echo two >>a/b/f; ln a/b/f hard; ln -s a/b/f soft; mkfifo pipe; cat soft; readlink soft
test hard -ef a/b/f; echo one >other; test ! other -ef hard
mv a c; cat c/b/f; (cd c/b; mv ../../c ../../d; cat f); echo three >>hard; cat d/b/f
exec 3<hard; rm hard d/b/f; cat <&3; rmdir d 2>/dev/null || echo not empty
seq 200000 >large; md5sum large; truncate -s 10 large; printf X | dd of=large bs=1 seek=4 conv=notrunc 2>/dev/null; cat large
echo old >v; exec 4<v; echo new >v.tmp; mv v.tmp v; cat v - <&4
printf '#!/bin/sh\necho ran\n' >script; ./script 2>/dev/null || echo not executable; chmod +x script; ./script
touch -d '2001-02-03 04:05:06' v; stat -c %Y v; stat -c '%n %A %h' large script pipe soft v d
mkdir many; (cd many; seq 700 | xargs touch); ls many | wc -l; rm -r many; ls
`

// openFileCalls changes files that have lost their names while they were open: one in the container, and one outside.
// It also appends to a file that has grown outside, and then overwrites its start, and reads again a file that has been
// edited outside. The single-file bind "/grown" is opened again just after it has grown, with its last byte changed in a mapping.
// "/served" grows outside while it is open for writing, and must then be sent whole.
const openFileCalls = `import fcntl, mmap, os, time
edited = os.open("edited", os.O_RDONLY)
print(os.pread(edited, 3, 0))
log = os.open("log", os.O_RDWR | os.O_CREAT | os.O_APPEND)
gone, moved = (os.open(name, os.O_RDWR | os.O_CREAT, 0o644) for name in ("gone", "moved"))
served = os.open("/served", os.O_RDWR)
os.read(served, 1)
os.unlink("gone")
open("opened", "w").close()
while os.path.exists("opened"): time.sleep(0.05)
print(os.pread(edited, 3, 0))
source, sink = os.pipe()
print(os.read(source, os.sendfile(sink, os.open("/served", os.O_RDONLY), 0, 9)))
grown = os.open("/grown", os.O_RDWR)
page = mmap.mmap(grown, 0)
os.ftruncate(grown, 1)
os.pwrite(grown, b"23", 1)
page[2:] = b"M"
os.open("/grown", os.O_RDONLY)
print(page[:])
os.write(log, b"inside\n")
fcntl.fcntl(log, fcntl.F_SETFL, 0)
os.pwrite(log, b"O", 0)
for fd in gone, moved:
    os.fchmod(fd, 0o600)
    os.utime(fd, (1000, 1000))
    print(oct(os.fstat(fd).st_mode), os.fstat(fd).st_mtime)
`

func containerChangesOpenFiles(f *Fixture) {
	f.registry(false, "")
	f.Write("calls.py", openFileCalls)
	f.Write("edited", "old text\n")
	f.Write("grown", "1")
	f.Write("served", "1")
	f.Run(withContainers("dev", `(until test -e opened; do sleep 0.05; done; mv moved moved.old; install -m 640 /dev/null moved; echo outside >>log
		printf new 1<>edited; printf 23 >>grown; printf 23 >>served; rm opened) &
		docker run --rm --network none -v /usr:/usr:ro -v "$PWD:/project" -v "$PWD/grown:/grown" -v "$PWD/served:/served" -w /project $REGISTRY/tools python3 calls.py
		stat -c %a moved moved.old; cat log`)...).OK().Prints(`\Ab'old'\nb'new'\nb'123'\nb'12M'\n(0o100600 1000.0\n){2}640\n600\nOutside\ninside\n\z`)
}

func containerFileCalls(f *Fixture) {
	f.registry(false, "")
	f.Write("calls.sh", fileCalls)
	f.Write("single", "first\n")
	native := f.Shell("busybox sh calls.sh native").OK()
	f.Write("private.key", "hidden-by-rule\n")
	f.Write(".env", "API_KEY=hidden-env-value\n")
	f.Write("own.conf", "its own\n")
	f.Run(withContainers(f.personaWith(`"policy": {"paths": {"deny": ["*.key"], "mask": [".env"]}}`),
		`docker run -d --name idle --user 1234 -v "$PWD:/project" -v "$PWD/single:/single" -v "$PWD/own.conf:/project/.env" -w /project $REGISTRY/tools sleep 6000 >/dev/null
		docker exec idle sh calls.sh bound >bound.out
		docker exec idle cat /single; echo again >single; docker exec idle cat /single
		echo replaced >new; mv new single; docker exec idle cat /single single
		grep -q API_KEY .env; docker exec idle cat .env
		! docker exec idle cat private.key`)...).OK().Prints(`\Afirst\nagain\nreplaced\nreplaced\nits own\n\z`).Warns(`refused to read .*private\.key`)
	if got := f.Read("bound.out"); got != native.Stdout {
		f.T.Errorf("in a container:\n%s\noutside:\n%s", got, native.Stdout)
	}
}

func containerStreamsAndStatuses(f *Fixture) {
	f.registry(false, "")
	f.Run(withContainers("dev", `run="docker run --network none"
		$run --rm $REGISTRY/tools sh -c 'exit 3' || echo removed $?
		$run --privileged $REGISTRY/tools sh -c 'grep -q " /sys sysfs ro," /proc/mounts && exit 4' || echo kept $?
		test $($run --rm --oom-score-adj -100 $REGISTRY/tools cat /proc/self/oom_score_adj) = $(cat /proc/self/oom_score_adj)
		$run --rm --oom-score-adj 1000 $REGISTRY/tools cat /proc/self/oom_score_adj
		seq 100000 | $run --rm -i $REGISTRY/tools wc -l
		$run -d --name idle $REGISTRY/tools sh -c 'echo logged; exec sleep 6000' >/dev/null
		echo typed | docker exec -i idle sh -c 'cat; exit 5' || echo exec $?
		curl -fsS -o /dev/null --unix-socket /var/run/docker.sock -X POST 'engine/commit?container=idle&repo=saved&pause=0' || echo no commit
		create() { printf '{"Image": "saved", %s}' "$2" | curl -sS --unix-socket /var/run/docker.sock --json @- engine/$1/create | grep -Eo 'absolute path|"Id"'; }
		for source in . "$PWD"; do # not with a client, which may make the path absolute itself
			create containers '"HostConfig": {"Binds": ["'$source':/app"]}'
			create containers '"HostConfig": {"Mounts": [{"Type": "bind", "Source": "'$source'", "Target": "/app"}]}'
			create v4.0.0/libpod/containers '"mounts": [{"type": "bind", "source": "'$source'", "destination": "/app"}]'
		done
		until docker logs idle | grep logged; do sleep 0.1; done`)...).
		OK().Prints(`\Aremoved 3\nkept 4\n1000\n100000\ntyped\nexec 5\n(absolute path\n){3}("Id"\n){3}logged\n\z`)
}

// likeDocker uses what podman 4.3 does differently. It leaves a container of --rm and a build running.
const likeDocker = `docker network create back >/dev/null
docker run -d --name db --network back -p 8080:80 -v /anonymous -v named:/data --health-cmd true --health-interval 1h $REGISTRY/tools \
	sh -c 'trap "sleep 0.1; echo saved; exit" TERM; touch /up; sleep 6000 & wait' >/dev/null
docker port db
docker ps --format '{{.Ports}} {{.Status}}' | sed 's/Up .*(/(/'
network=$(docker network inspect -f '{{.Id}}' back)
{ docker inspect db; curl -sS --unix-socket /var/run/docker.sock engine/containers/json; } | grep -c "\"NetworkID\": *\"$network"
for action in restart stop; do until docker exec db rm /up 2>/dev/null; do :; done; docker $action db >/dev/null; done; docker logs db
docker rm db >/dev/null; docker system prune -f --volumes >/dev/null; docker volume ls -q
docker volume prune -f --filter all=true | grep -x named
run="docker run --rm --network none"
timeout -s KILL 60 $run --user nobody-here $REGISTRY/tools true 2>&1 | grep -c 'daemon: unable to find user'
$run -d --name stubborn --stop-timeout 6000 $REGISTRY/tools sleep 6000 >/dev/null; timeout 60 docker rm -f stubborn
$run -d --name left $REGISTRY/tools sleep 6000 >/dev/null; docker create --name kept $REGISTRY/tools >/dev/null
printf 'FROM %s/tools\nRUN echo building; sleep 6000\n' $REGISTRY | docker build --network none - >/tmp/build &
until grep -sqx building /tmp/build; do sleep 0.1; done
`

func containersBehaveAsInDocker(f *Fixture) {
	f.registry(false, "")
	f.Run(withContainers("dev", likeDocker)...).OK().
		Prints(`\A80/tcp -> 0.0.0.0:8080\n0.0.0.0:8080->80/tcp \(health(: starting|y)\)\n2\nsaved\nsaved\nnamed\nnamed\n1\nstubborn\n\z`)
	f.Run(withContainers("dev", "podman ps -a --external --format '{{.Names}}'")...).OK().Prints(`\Akept\n\z`)
}

func servicesStartInTheEngine(f *Fixture) {
	registry := f.registry(false, "")
	const catalog = "~/.config/ack-run/catalog/"
	f.Write(catalog+"stacks/shop/stack.yaml", "name: shop\nrecipes: [web]\nservices: [broken]\n")
	f.Write(catalog+"recipes/web/recipe.yaml", "name: web\nservices: [web]\n")
	f.Write(catalog+"services/broken/service.yaml", "image: "+registry.Name+"/absent\nport: 9000\n")
	f.Write(catalog+"services/web/service.yaml", `{image: "web:latest", port: 8080, healthcheck: "curl -sf localhost:8080/starts",
  env: {WORD: "{password}"}, client_env: {WEB: "{host}:{port}", WEB_PASSWORD: "{password}"}}`)
	f.Write(catalog+"services/web/Dockerfile", "FROM "+registry.Name+"/tools\nCOPY start /\nCMD [\"/start\"]\n")
	f.Write(catalog+"services/web/start", "#!/bin/sh\necho $WORD >>/data/starts; sleep 1; exec httpd -f -p 8080 -h /data\n")
	f.Sandboxed("shop", "echo ${WEB-unset}").OK().Prints("unset").Warns("service web starts only with --grant containers")
	const count = "curl -sS $WEB/starts | grep -cx $WEB_PASSWORD; "
	f.Run(withContainers("shop", count+"docker kill service-web; docker wait service-web >/dev/null; docker rm service-web; "+count+"! curl -s localhost:9000")...).
		OK().Prints(`\A1\n(service-web\n)+2\n\z`).Warns(`Service broken .*absent.* did not start`)
}

// toolServer answers one MCP request over HTTP. Its one result has the fields of every method's.
const toolServer = `#!/bin/sh
while read -r name value && [ "$value" ]; do case $name in [Cc]ontent-[Ll]ength:) size=${value%?};; esac; done
id=$(head -c ${size:-0} | grep -o '"id":[0-9]*' | head -1)
[ "$id" ] || exec printf 'HTTP/1.0 202 Accepted\r\nContent-Length: 0\r\n\r\n'
body='{"jsonrpc": "2.0", '$id', "result": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"},
"tools": [{"name": "ping", "inputSchema": {"type": "object"}}], "content": [{"type": "text", "text": "pong from a container"}]}}'
printf 'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s' ${#body} "$body"
`

func servicesProvideServers(f *Fixture) {
	registry := f.registry(false, "")
	const catalog = "~/.config/ack-run/catalog/"
	f.Write(catalog+"stacks/shop/stack.yaml", "name: shop\nrecipes: [ping]\n")
	f.Write(catalog+"recipes/ping/recipe.yaml", "name: ping\nmcp: {servers: [{name: boxed, service: ping}]}\n")
	f.Write(catalog+"services/ping/service.yaml", `{image: "ping:latest", port: 8090, healthcheck: "netstat -ltn | grep :8090"}`)
	f.Write(catalog+"services/ping/Dockerfile", "FROM "+registry.Name+"/tools\nCOPY serve /\nCMD nc -ll -p 8090 -e /serve\n")
	f.Write(catalog+"services/ping/serve", toolServer)
	f.Setenv("MCP_TIMEOUT=600000", "BASH_DEFAULT_TIMEOUT_MS=600000")
	f.Agent("claude", []string{"shop", "--grant", "containers"}, mock.Shell("curl -sS localhost:8090"), mock.Tool("mcp__boxed__ping", "{}")).
		Heard(1, "pong from a container")
}

// subordinateProcesses lists the processes that have one of the user's subordinate ids.
func (f *Fixture) subordinateProcesses() []string {
	return strings.Fields(f.Shell(fmt.Sprintf("ps -eo uid:12,pid | awk '$1 >= %d && $1 < %[1]d + 65536 { print $2 }'", f.UID<<17)).OK().Stdout)
}

// signalNamed signals the user's processes whose command line starts with some words.
func (f *Fixture) signalNamed(words string, signal unix.Signal) {
	for _, pid := range f.Processes() {
		if command, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline"); strings.HasPrefix(strings.ReplaceAll(string(command), "\x00", " "), words) {
			_ = unix.Kill(pid, signal) // the monitor's keeper may have ended with it
		}
	}
}

func containersDieWithTheRun(f *Fixture) {
	f.registry(false, "")
	for _, victim := range []string{supervisorName, monitorName} {
		run := f.Start(withContainers("dev", `docker run -d --restart always --user 1234 -v kept:/tmp $REGISTRY/tools sh -c 'echo row >>/tmp/rows; exec sleep 6000'
			until docker exec $(docker ps -q) pidof sleep; do sleep 0.2; done; echo ready; sleep 6000`)...)
		run.AwaitOutput("^ready")
		if len(f.subordinateProcesses()) == 0 {
			f.T.Fatal("the container has not switched user")
		}
		f.signalNamed(victim, unix.SIGKILL)
		run.Wait().Fails()
		f.Await(func() error {
			return match("the containers' processes", fmt.Sprint(f.subordinateProcesses()), `^\[\]$`)
		})
	}
	f.Run(withContainers("dev", `docker ps -q | wc -l; docker run --rm --pull never -v kept:/tmp $REGISTRY/tools cat /tmp/rows`)...).OK().Prints(`\A0\nrow\nrow\n\z`)
}

func containersOfTwoRuns(f *Fixture) {
	f.registry(false, "")
	var runs []*Process
	for _, name := range []string{"first", "second"} {
		run := f.Start(withContainers("dev", fmt.Sprintf(`docker run -d --name web -p 8080:80 -v data:/tmp $REGISTRY/tools sh -c 'echo %s >>/tmp/who; exec httpd -f -h /tmp' >/dev/null
			echo ready >&2; until test -e go; do sleep 0.1; done
			curl -sS --retry 100 --retry-delay 1 --retry-all-errors localhost:8080/who`, name))...)
		run.AwaitOutput("^ready")
		runs = append(runs, run)
	}
	f.Write("go", "")
	runs[0].Wait().OK().Prints(`\Afirst\n\z`)
	runs[1].Wait().OK().Prints(`\Asecond\n\z`)
	f.Run(withContainers("dev", `docker run --rm -v data:/tmp $REGISTRY/tools cat /tmp/who`)...).OK().Prints(`\Afirst\n\z`)
}

// A container in the background deletes one file during each of two later steps, and would be restarted if it died.
func containerSweepsAcrossSteps(f *Fixture) {
	f.registry(false, "")
	f.Write("one", "1\n")
	f.Write("two", "2\n")
	f.Write("sweep.sh", "for n in one two; do until test -e /signals/$n; do sleep 0.1; done; rm $n; done; rm -rf /project\n")
	f.Setenv("BASH_DEFAULT_TIMEOUT_MS=600000")
	f.Agent("claude", []string{"dev", "--grant", "containers"},
		mock.Shell(`docker run -d --restart always -v "$PWD:/project" -v /tmp:/signals -w /project $REGISTRY/tools sh sweep.sh`),
		mock.Shell("touch /tmp/one; while test -e one; do sleep 0.1; done"),
		mock.Shell("touch /tmp/two; while pgrep podman >/dev/null; do sleep 0.1; done"),
		mock.Shell("cat one two; docker ps -q | wc -l"),
	).Heard(2, "the floor stopped this step").Heard(3, `\A1\n2\n0$`)
	f.Shell("git fsck --strict; git status --short README.md; cat one two").OK().Prints(`\A1\n2\n\z`)
}

func containersFollowTheNetworkRules(f *Fixture) {
	registry := f.registry(false, "real-registry-token")
	other, port := f.site(testhost.Public, nil, nil), freePort(f)
	f.Setenv("TOKEN=real-registry-token")
	f.Write("build/Dockerfile", fmt.Sprintf("FROM %s/tools\nRUN curl -sS %s\n", registry.Name, other.Name))
	persona := f.personaWith(`"policy": {"network": {"allow": [%q]}, "credentials": {"TOKEN": [%[1]q]}}`, registry.Name)
	run := f.Start(withContainers(persona, fmt.Sprintf(`if docker pull $REGISTRY/tools; then exit 1; fi
		echo $TOKEN | docker login $REGISTRY -u ada --password-stdin
		docker pull $REGISTRY/tools; env; cat ~/.docker/config.json
		if docker pull %s/tools || docker build build; then exit 1; fi
		docker run -d -p 8080:80 -p 8081:80 $REGISTRY/tools httpd -f -h /etc; echo ready; until test -e end; do sleep 0.1; done`, other.Name), "--publish", port+":8080")...)
	run.AwaitOutput("^ready")
	f.Shell("curl -sS --retry 100 --retry-delay 1 --retry-all-errors localhost:" + port + "/passwd").OK().Prints("^postgres:")
	f.Shell("curl -sS localhost:8081/passwd").Exits(7)
	f.Write("end", "")
	run.Wait().OK().Omits("real-registry-token").Warns("refused to connect to .*" + other.Name + ":443").Warns("refused to connect to .*" + other.Name + `:80"`)
	f.expectNo("the other host's requests", other.seen(), ".")
	f.Run(withContainers(persona, "docker build build", "--allow-net", other.Name)...).OK().Prints("hello from")
}

func containersCountTowardLimits(f *Fixture) {
	f.registry(false, "")
	persona := f.personaWith(`"policy": {"limits": {"memory": "600M", "pids": 300}}`)
	const take = dockerRun + "dd if=/dev/zero of=/dev/null count=1 bs="
	f.Run(withContainers(persona, take+"20M; "+dockerRun+"sh -c 'for i in $(seq 20); do sleep 1 & done; wait'")...).OK().Omits("limits")
	f.Run(withContainers(persona, take+"1000M")...).Fails().Warns("limits.memory 600M").Omits("refused to create")
	f.Run(withContainers(persona, dockerRun+"sh -c 'for i in $(seq 400); do sleep 6000 & done; wait'")...).Fails().Warns("limits.pids 300")
}

// The host's root could write to /proc/sys by its id alone, so a run as root gives the engine another.
func containersOfRoot(f *Fixture) {
	f.registry(false, "")
	for _, table := range []string{"/etc/subuid", "/etc/subgid"} {
		f.Root("sh", "-c", "echo root:65536:65536 >>"+table).OK()
	}
	f.Root("sh", "-c", `mkdir -p /root/boxes && cd /root/boxes && cp "$SSL_CERT_FILE" ca.pem && SSL_CERT_FILE=$PWD/ca.pem exec "$@"`, "sh", "ack-run", "--grant", "containers", "sh", "dev", "--", "-ec",
		`docker run --rm --privileged -v "$PWD:/project" $REGISTRY/tools sh -c 'echo made >/project/made; stat -c %u /proc/sys/kernel/core_pattern'; cat made`).
		OK().Prints(`\A65534\nmade\n\z`)
}

func containersWithNewCompose(f *Fixture) {
	f.registry(true, "")
	f.writeComposeProject()
	const up = "docker-compose version; docker-compose up -d --wait; " + visitApp
	f.Run(withContainers("dev", up)...).OK().Prints("^Docker Compose").Prints("built, visit 1")
	f.Run(withContainers("dev", up+"; docker-compose up -d; docker-compose down -v")...).OK().Prints("built, visit 2").Omits("Recreate")
}
