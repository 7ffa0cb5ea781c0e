package engine

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"ack-run/supervisor/containers/api"
)

// awaitRemoval answers with the container's real status. Podman's is 0, so `docker run --rm` would pass a test that has
// failed. The header goes out at once, since the client starts the container only then.
func (f front) awaitRemoval(client io.Writer, container string) error {
	waiting, err := f.client.Send(http.MethodPost, "/containers/"+url.PathEscape(container)+"/wait?condition=removed", "", nil)
	if err != nil {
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

// startOrRemove removes a container of `docker run --rm` that cannot start. The client waits for that, and podman 4.3 leaves one
// that fails early, such as for an unknown user.
func (f front) startOrRemove(client io.Writer, request *http.Request, name string) error {
	status, body, err := f.ask(request)
	if err != nil {
		return err
	}
	if status >= http.StatusBadRequest {
		if container, _ := f.client.Inspect(name); container.HostConfig.AutoRemove { // not if it is gone
			_ = f.remove("/containers/" + url.PathEscape(name) + "?v=true") // podman may be first
		}
	}
	return api.Answer(client, request, status, body)
}

// removeAtOnce is `docker rm --force`, which kills. Podman would first wait as long as for a stop.
func (f front) removeAtOnce(client io.Writer, container string, withVolumes bool) error {
	if err := f.remove(fmt.Sprintf("/libpod/containers/%s?force=true&timeout=0&volumes=%t", url.PathEscape(container), withVolumes)); err != nil {
		return err
	}
	return api.Answer(client, nil, http.StatusNoContent, nil)
}

func (f front) remove(path string) error {
	answer, err := f.client.Send(http.MethodDelete, path, "", nil)
	if err != nil {
		return err
	}
	return answer.Close()
}

// removeLeftovers removes the containers of `docker run --rm` that an earlier engine's end has killed, as Docker does when it
// starts. Their names would stay taken. It also removes those of unfinished builds, which no prune frees, nor their images.
func (f front) removeLeftovers() {
	containers, _ := api.Get[[]struct { // the next start tries again
		ID, State  string
		AutoRemove bool
	}](f.client, "/libpod/containers/json?all=true&external=true")
	for _, container := range containers {
		if container.AutoRemove || container.State == "storage" {
			_ = f.remove("/libpod/containers/" + container.ID + "?force=true&volumes=true") // likewise
		}
	}
}

// pruneVolumes spares named volumes unless the request says "all", as Docker has done since version 23. Podman would delete
// the database of a project that is down. Pruning by label stays as it is, since test libraries clean up that way.
func (f front) pruneVolumes(client io.Writer, request *http.Request) (answered bool, err error) {
	query := request.URL.Query()
	var filters object
	if text := query.Get("filters"); text != "" {
		if err := json.Unmarshal([]byte(text), &filters); err != nil {
			return false, &api.Error{Status: http.StatusBadRequest, Message: "read the filters: " + err.Error()}
		}
	}
	if all := get[map[string]bool](filters, "all"); all["true"] || all["1"] || filters["label"] != nil {
		delete(filters, "all") // which podman does not know
		query.Set("filters", string(encode(filters)))
		request.URL.RawQuery = query.Encode()
		return false, nil
	}
	delete(filters, "all")
	unused := object{"dangling": encode(map[string]bool{"true": true})}
	maps.Copy(unused, filters)
	volumes, err := api.Get[[]struct {
		Name      string
		Anonymous bool
	}](f.client, "/libpod/volumes/json?filters="+url.QueryEscape(string(encode(unused))))
	if err != nil {
		return false, err
	}
	var report struct{ VolumesDeleted []string }
	for _, volume := range volumes {
		if volume.Anonymous && f.remove("/volumes/"+volume.Name) == nil { // a container may have taken it meanwhile
			report.VolumesDeleted = append(report.VolumesDeleted, volume.Name)
		}
	}
	return true, api.Answer(client, request, http.StatusOK, encode(report))
}
