package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"ack-run/policy/hosts"
	"ack-run/supervisor/containers/api"
)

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
	StopTimeout *int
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

// usualStopTimeout is Docker's, in seconds. Podman 4.3 takes 0, so `docker stop` would kill a database before it has saved.
const usualStopTimeout = 10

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
	var whole object
	if errors.Join(malformed, json.Unmarshal(body, &whole)) == nil && whole != nil {
		edit(whole, "HostConfig", func(host object) {
			for key, list := range asked.HostConfig.corrections() {
				set(host, key, list)
			}
			set(host, "OomScoreAdj", allowedOOMScore(asked.HostConfig.OomScoreAdj))
		})
		if asked.StopTimeout == nil {
			set(whole, "StopTimeout", usualStopTimeout)
		}
		if asked.OomScoreAdj != nil {
			set(whole, "oom_score_adj", allowedOOMScore(*asked.OomScoreAdj))
		}
		body = encode(whole)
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
