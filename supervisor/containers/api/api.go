// Package api makes the few requests to the container engine that ack-run itself needs, in Docker's API.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// The engine may be hostile, so its answers are bounded.
const (
	maxAnswer   = 1 << 20
	maxProgress = 64 << 20
)

// Client is safe for concurrent use.
type Client struct{ http http.Client }

// New returns a client that makes each connection with dial.
func New(dial func() (net.Conn, error)) *Client {
	return &Client{http.Client{Transport: &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return dial() },
	}}}
}

// Error is the engine's answer to a request that failed.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Answer writes the error as the engine would, in the last answer on a connection. The request may be nil.
func (e *Error) Answer(client io.Writer, request *http.Request) error {
	body, _ := json.Marshal(e) // a string always encodes
	return Answer(client, request, e.Status, body)
}

// Answer writes JSON as the last answer on a connection. The request may be nil.
func Answer(client io.Writer, request *http.Request, status int, body []byte) error {
	return (&http.Response{
		StatusCode: status, ProtoMajor: 1, ProtoMinor: 1, Request: request, Close: true, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}).Write(client)
}

// IsMissing reports whether a request failed because there is no such container or image.
func IsMissing(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Status == http.StatusNotFound
}

// Send makes a request, and returns the body of a successful answer.
func (c *Client) Send(method, path, contentType string, body []byte) (io.ReadCloser, error) {
	version := "v1.40"
	if strings.HasPrefix(path, "/libpod/") { // podman's own API
		version = "v4.0.0"
	}
	request, err := http.NewRequest(method, "http://engine/"+version+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusBadRequest {
		return response.Body, nil
	}
	defer response.Body.Close()
	failure := &Error{Status: response.StatusCode, Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(failure) // the status will do
	return nil, failure
}

// Do makes a request and waits for its end. A pull or a build that fails late says so among its lines of progress.
func (c *Client) Do(method, path, contentType string, body []byte) error {
	answer, err := c.Send(method, path, contentType, body)
	if err != nil {
		return err
	}
	defer answer.Close()
	for decoder := json.NewDecoder(io.LimitReader(answer, maxProgress)); ; {
		var line struct{ Error string }
		if err := decoder.Decode(&line); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if line.Error != "" {
			return errors.New(line.Error)
		}
	}
}

// Get decodes the answer to a request.
func Get[T any](c *Client, path string) (answer T, err error) {
	body, err := c.Send(http.MethodGet, path, "", nil)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	return answer, json.NewDecoder(io.LimitReader(body, maxAnswer)).Decode(&answer)
}

// Event is something that has happened to a container.
type Event struct {
	Actor struct {
		ID         string
		Attributes struct {
			ExitCode string `json:"exitCode"`
		}
	}
}

// Events passes on the events of one kind since the engine's start, for one container or with "" for all. With
// follow, it returns only if the stream breaks.
func (c *Client) Events(container, kind string, follow bool, each func(Event)) error {
	filters := map[string][]string{"type": {"container"}, "event": {kind}}
	if container != "" {
		filters["container"] = []string{container}
	}
	encoded, _ := json.Marshal(filters) // strings always encode
	query := url.Values{"since": {"1"}, "stream": {strconv.FormatBool(follow)}, "filters": {string(encoded)}}
	events, err := c.Send(http.MethodGet, "/events?"+query.Encode(), "", nil)
	if err != nil {
		return err
	}
	defer events.Close()
	for decoder := json.NewDecoder(events); ; {
		var event Event
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		each(event)
	}
}

// Container is what ack-run reads of a container's description.
type Container struct {
	State struct {
		Running   bool
		StartedAt time.Time
		ExitCode  int
		Health    struct{ Status string }
	}
	NetworkSettings struct {
		Ports map[string][]struct{ HostPort string }
	}
	HostConfig struct{ AutoRemove bool }
	Config     struct {
		Tty         bool
		StopTimeout int
		Healthcheck struct {
			Test                  []string
			Interval, StartPeriod time.Duration
		}
	}
}

// Inspect describes a container.
func (c *Client) Inspect(name string) (Container, error) {
	return Get[Container](c, "/containers/"+url.PathEscape(name)+"/json")
}

// Check runs a container's health check once, and reports whether it has passed. This request is podman's own.
func (c *Client) Check(name string) bool {
	result, _ := Get[struct{ Status string }](c, "/libpod/containers/"+url.PathEscape(name)+"/healthcheck") // an error is no pass
	return result.Status == "healthy"
}
