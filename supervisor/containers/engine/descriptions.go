package engine

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	"ack-run/supervisor/containers/api"
)

// anyAddress is where Docker says that a port is published by default. Podman 4.3 says nothing, for which `docker port` prints
// "invalid IP", and `docker ps` leaves the port out.
const anyAddress = "0.0.0.0"

// passEdited passes on a request, and its answer with corrections. Those are best effort: what podman cannot tell stays as it is.
func passEdited[T any](f front, client io.Writer, request *http.Request, correct func(T)) error {
	status, body, err := f.ask(request)
	if err != nil {
		return err
	}
	var value T
	if status == http.StatusOK && json.Unmarshal(body, &value) == nil {
		correct(value)
		body = encode(value)
	}
	return api.Answer(client, request, status, body)
}

// correctList corrects the answer to `docker ps`.
func (f front) correctList(containers []object) {
	for _, container := range containers {
		edit(container, "NetworkSettings", f.correctNetworks)
		edit(container, "Ports", func(ports []object) {
			for _, port := range ports {
				if get[int](port, "PublicPort") != 0 && get[string](port, "IP") == "" {
					set(port, "IP", anyAddress)
				}
			}
		})
		if status := get[string](container, "Status"); strings.HasPrefix(status, "Up") && !strings.HasSuffix(status, ")") {
			set(container, "Status", status+f.healthNote(get[string](container, "Id")))
		}
	}
}

// healthNote is what Docker adds to a status. Scripts wait for it.
func (f front) healthNote(id string) string {
	container, _ := f.client.Inspect(id) // one that is gone has none
	switch health := container.State.Health.Status; health {
	case "":
		return ""
	case "starting":
		return " (health: starting)"
	default:
		return " (" + health + ")"
	}
}

// correctDescription corrects the answer to `docker inspect`.
func (f front) correctDescription(container object) {
	edit(container, "NetworkSettings", func(settings object) {
		f.correctNetworks(settings)
		edit(settings, "Ports", func(ports map[string][]object) {
			for _, bindings := range ports {
				for _, binding := range bindings {
					if get[string](binding, "HostPort") != "" && get[string](binding, "HostIp") == "" {
						set(binding, "HostIp", anyAddress)
					}
				}
			}
		})
	})
}

// correctNetworks gives each of a container's networks its id, where podman 4.3 repeats its name. Compose would take the network
// for another, and replace every container at each `up` and `run`.
func (f front) correctNetworks(settings object) {
	edit(settings, "Networks", func(networks map[string]object) {
		for name, network := range networks {
			if get[string](network, "NetworkID") != name {
				continue
			}
			if found, err := api.Get[struct{ ID string }](f.client, "/libpod/networks/"+url.PathEscape(name)+"/json"); err == nil {
				set(network, "NetworkID", found.ID)
			}
		}
	})
}
