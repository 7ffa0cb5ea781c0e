package engine

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"ack-run/supervisor/containers/api"
	"ack-run/supervisor/network/relay"
)

// front passes each request on to podman. It corrects a few for the sake of podman 4.3, and enforces no policy.
type front struct {
	dial   func() (*net.UnixConn, error)
	client *api.Client
}

func (f front) serveAll(listener *net.UnixListener) {
	f.removeLeftovers()
	relay.AcceptAll(listener.AcceptUnix, func(client *net.UnixConn) { go f.serve(client) })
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
		answered, err := f.correct(client, request)
		if failure, ok := errors.AsType[*api.Error](err); ok {
			return failure.Answer(client, request)
		} else if answered || err != nil {
			return err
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

// correct edits a request, or answers it in podman's place, which ends the connection.
func (f front) correct(client io.Writer, request *http.Request) (answered bool, err error) {
	route, query := routeOf(request), request.URL.Query()
	is := func(pattern string) bool {
		matches, _ := path.Match(pattern, route) // the patterns are well formed
		return matches
	}
	container := path.Base(path.Dir(route))
	switch {
	case is("POST /containers/create"), is("POST /libpod/containers/create"):
		return false, correctCreation(request)
	case is("POST /commit") && request.ContentLength == 0: // as Docker 29 sends it
		setBody(request, []byte("{}"))
	case is("POST /containers/*/attach") && request.Header.Get("Upgrade") != "":
		return f.explainFailedAttach(client, container)
	case is("POST /containers/*/start"):
		return true, f.startOrRemove(client, request, container)
	case is("POST /containers/*/restart") && !query.Has("t"): // podman 4.3 would kill at once
		described, err := f.client.Inspect(container)
		query.Set("t", strconv.Itoa(described.Config.StopTimeout))
		request.URL.RawQuery = query.Encode()
		return false, err
	case is("POST /containers/*/wait") && query.Get("condition") == "removed":
		return true, f.awaitRemoval(client, container)
	case is("DELETE /containers/*") && isSet(query, "force") && !isSet(query, "link"):
		return true, f.removeAtOnce(client, path.Base(route), isSet(query, "v"))
	case is("GET /containers/json"):
		return true, passEdited(f, client, request, f.correctList)
	case is("GET /containers/*/json"):
		return true, passEdited(f, client, request, f.correctDescription)
	case is("POST /volumes/prune"):
		return f.pruneVolumes(client, request)
	case is("POST /build/prune"): // podman lacks it, which would fail `docker system prune`. Its build cache is images.
		return true, api.Answer(client, request, http.StatusOK, []byte("{}"))
	}
	return false, nil
}

// ask passes on a request whose answer is short, and returns that.
func (f front) ask(request *http.Request) (status int, body []byte, err error) {
	podman, err := f.dial()
	if err != nil {
		return 0, nil, err
	}
	defer podman.Close() //nolint:errcheck // the answer has been read
	if err := request.Write(podman); err != nil {
		return 0, nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(podman), request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response.StatusCode, body, err
}

// routeOf returns a request's method and path, without the API's version.
func routeOf(request *http.Request) string {
	first, rest, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/")
	if strings.HasPrefix(first, "v") && strings.Contains(first, ".") {
		return request.Method + " /" + rest
	}
	return request.Method + " " + request.URL.Path
}

func isSet(query url.Values, name string) bool {
	value, _ := strconv.ParseBool(query.Get(name)) // absent is false
	return value
}

// becomesStream reports whether what follows a request is a program's input.
func becomesStream(request *http.Request) bool {
	dir, action := path.Split(request.URL.Path)
	return request.Header.Get("Upgrade") != "" || action == "attach" || action == "start" && path.Base(path.Dir(path.Clean(dir))) == "exec"
}

func setBody(request *http.Request, body []byte) {
	request.Body, request.ContentLength, request.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
}
