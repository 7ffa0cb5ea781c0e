package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"ack-run/policy"
	"ack-run/sandbox/privilege"
)

func TestCheckUpdateKeepsOnlyAVersion(t *testing.T) {
	answers := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, <-answers) }))
	defer server.Close()
	releaseURL = server.URL
	defer func() { releaseURL = "" }()
	c := &call{caller: privilege.Caller{Env: policy.Env{"HOME": t.TempDir()}}}
	for _, answer := range []string{"1.10.0", "\x1b[2J<html>"} {
		answers <- answer
		err := runCheckUpdate(c)
		kept, _ := os.ReadFile(latestVersionFile(c.caller.Env))
		if string(kept) != "1.10.0" || (err == nil) != (answer == "1.10.0") {
			t.Errorf("after %q the cache holds %q, with the error %v", answer, kept, err)
		}
	}
	if !isNewer("1.10.0", "v1.9.0") || isNewer("1.10.0", "1.10.0") || isNewer("1.10.0", "") {
		t.Error("versions compare wrongly")
	}
}
