package engine

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"ack-run/policy/hosts"
	"ack-run/supervisor/containers/api"
	"ack-run/supervisor/network/relay"
)

// front passes each request on to podman. It corrects a few for the sake of podman 4.3, and enforces no policy.
type front struct {
	dial   func() (*net.UnixConn, error)
	client *api.Client
}

func (f front) serve(client *net.UnixConn) {
	podman, err := f.dial()
	if err != nil {
		client.Close() //nolint:errcheck // the engine is ending
		return
	}
	relay.Both(client, podman, func() error { return f.passRequests(client, podman) }, func() error { return relay.Copy(client, podman) })
}

func (f front) passRequests(client, podman *net.UnixConn) error {
	for requests := bufio.NewReader(client); ; {
		request, err := http.ReadRequest(requests)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if path.Base(request.URL.Path) == "wait" && request.URL.Query().Get("condition") == "removed" {
			return f.awaitRemoval(client, path.Base(path.Dir(request.URL.Path)))
		}
		if strings.HasSuffix(request.URL.Path, "/containers/create") {
			err := correctCreation(request)
			if invalid, ok := errors.AsType[*api.Error](err); ok {
				return invalid.Answer(client, request)
			} else if err != nil {
				return err
			}
		}
		if strings.HasSuffix(request.URL.Path, "/commit") && request.ContentLength == 0 { // as Docker 29 sends it
			setBody(request, []byte("{}"))
		}
		if err := request.Write(relay.Writer{To: podman}); err != nil {
			return relay.WriteError{Err: err} // podman may have answered before it had read all
		}
		if becomesStream(request) {
			_, err := io.Copy(relay.Writer{To: podman}, requests)
			return err
		}
	}
}

// becomesStream reports whether what follows a request is a program's input.
func becomesStream(request *http.Request) bool {
	dir, action := path.Split(request.URL.Path)
	return request.Header.Get("Upgrade") != "" || action == "attach" || action == "start" && path.Base(path.Dir(path.Clean(dir))) == "exec"
}

// hostConfig is what is corrected of a new container's settings.
type hostConfig struct {
	Privileged  bool
	Binds       []string
	Mounts      []mountConfig
	ExtraHosts  []string
	OomScoreAdj int
}

type mountConfig struct{ Source, Target string }

// creation is the request for a new container.
type creation struct {
	HostConfig  hostConfig
	Mounts      []mountConfig // from podman's client
	OomScoreAdj *int          `json:"oom_score_adj"` // likewise
}

// check rejects a bind of a relative path, as Docker does. Podman would look it up in its own working folder. Docker's
// newer clients make such a path absolute first.
func (c creation) check() error {
	sources := slices.Clone(c.HostConfig.Binds)
	for _, m := range slices.Concat(c.HostConfig.Mounts, c.Mounts) {
		sources = append(sources, m.Source)
	}
	for _, source := range sources {
		if source, _, _ = strings.Cut(source, ":"); strings.HasPrefix(source, ".") { // no volume's name starts so
			return &api.Error{Status: http.StatusBadRequest, Message: fmt.Sprintf(`the source of a bind mount must be an absolute path, such as "$PWD", and not %q`, source)}
		}
	}
	return nil
}

// corrections returns the lists to replace.
func (h hostConfig) corrections() map[string][]string {
	lists := map[string][]string{}
	// The kernel refuses a privileged container a writable /sys, and crun 1.8 then gives up. It gets the engine's.
	if h.Privileged && !slices.ContainsFunc(h.Binds, func(bind string) bool { return strings.Contains(bind+":", ":/sys:") }) &&
		!slices.ContainsFunc(h.Mounts, func(m mountConfig) bool { return m.Target == "/sys" }) {
		lists["Binds"] = append(h.Binds, "/sys:/sys:ro")
	}
	// Podman 4.3 would put this word in /etc/hosts as it is.
	for i, entry := range h.ExtraHosts {
		if name, found := strings.CutSuffix(entry, ":host-gateway"); found {
			h.ExtraHosts[i] = name + ":" + hosts.Self4().String()
			lists["ExtraHosts"] = h.ExtraHosts
		}
	}
	return lists
}

func correctCreation(request *http.Request) error {
	const maxDescription = 16 << 20
	body, err := io.ReadAll(io.LimitReader(request.Body, maxDescription))
	if err != nil {
		return err
	}
	var asked creation
	malformed := json.Unmarshal(body, &asked) // for podman to say
	if err := asked.check(); err != nil {
		return err
	}
	var whole, host map[string]json.RawMessage
	if errors.Join(malformed, json.Unmarshal(body, &whole)) == nil && whole != nil {
		// All of these were JSON, so they encode.
		if json.Unmarshal(whole["HostConfig"], &host) == nil && host != nil {
			for key, list := range asked.HostConfig.corrections() {
				host[key], _ = json.Marshal(list)
			}
			host["OomScoreAdj"], _ = json.Marshal(allowedOOMScore(asked.HostConfig.OomScoreAdj))
			whole["HostConfig"], _ = json.Marshal(host)
		}
		if asked.OomScoreAdj != nil {
			whole["oom_score_adj"], _ = json.Marshal(allowedOOMScore(*asked.OomScoreAdj))
		}
		body, _ = json.Marshal(whole)
	}
	setBody(request, body)
	return nil
}

// allowedOOMScore raises a container's oom_score_adj to the engine's own. Lowering it takes root, and podman 4.3 then
// fails the start with a 409 that does not say why.
func allowedOOMScore(asked int) int {
	text, _ := os.ReadFile("/proc/self/oom_score_adj") // 0, the default, stands in for one that cannot be read
	own, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return max(asked, own)
}

func setBody(request *http.Request, body []byte) {
	request.Body, request.ContentLength, request.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
}

// awaitRemoval answers with the container's real status. Podman's is 0, so `docker run --rm` would pass a test that has
// failed. The header goes out at once, since the client starts the container only then.
func (f front) awaitRemoval(client io.Writer, container string) error {
	waiting, err := f.client.Send(http.MethodPost, "/containers/"+url.PathEscape(container)+"/wait?condition=removed", "", nil)
	if failure, ok := errors.AsType[*api.Error](err); ok {
		return failure.Answer(client, nil)
	} else if err != nil {
		return err
	}
	defer waiting.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"); err != nil {
		return err
	}
	var result struct {
		StatusCode int
		Error      *struct{ Message string }
	}
	if err := json.NewDecoder(waiting).Decode(&result); err != nil {
		return err
	}
	if result.StatusCode == 0 {
		if result.StatusCode, err = f.lastExit(container); err != nil {
			return err
		}
	}
	return json.NewEncoder(client).Encode(result)
}

// lastExit reads a container's exit status from the events, which outlast it. One that never ran has 0.
func (f front) lastExit(container string) (status int, err error) {
	err = f.client.Events(container, "died", false, func(event api.Event) {
		status, _ = strconv.Atoi(event.Actor.Attributes.ExitCode) // podman wrote it
	})
	return status, err
}
