package engine

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/url"

	"ack-run/supervisor/containers/api"
)

// explainFailedAttach sets a container up, as podman would for the attach. If that fails, as for a misspelt command or a port in
// use, podman answers 409, and Docker's client prints only that number. So the attach succeeds with the reason as its output. The
// start that follows then fails as in Docker.
func (f front) explainFailedAttach(client io.Writer, name string) (answered bool, err error) {
	err = f.client.Do(http.MethodPost, "/libpod/containers/"+url.PathEscape(name)+"/init", "", nil)
	failure, failed := errors.AsType[*api.Error](err)
	if !failed {
		return false, err
	}
	container, err := f.client.Inspect(name)
	if err != nil {
		return false, err
	}
	answer := []byte("HTTP/1.1 101 UPGRADED\r\nContent-Type: application/vnd.docker.raw-stream\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
	text := "cannot attach: " + failure.Message + "\r\n"
	if !container.Config.Tty {
		const stderr = 2
		text = "cannot attach: " + failure.Message + "\n"
		answer = binary.BigEndian.AppendUint32(append(answer, stderr, 0, 0, 0), uint32(len(text)))
	}
	_, err = client.Write(append(answer, text...))
	return true, err
}
