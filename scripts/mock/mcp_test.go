package mock

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestMCPOverHTTP(t *testing.T) {
	for _, c := range []struct {
		request, want string
		status        int
	}{
		{`{"id": 7, "method": "tools/call", "params": {"name": "echo", "arguments": {"text": "hi"}}}`, `"id":7,"jsonrpc":"2.0","result":{"content":[{"text":"echo: hi"`, http.StatusOK},
		{`{"id": "a", "method": "resources/list"}`, `"code":-32601`, http.StatusOK},
		{`{"method": "notifications/initialized"}`, "", http.StatusAccepted},
	} {
		reply := httptest.NewRecorder()
		MCP{}.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(c.request)))
		if reply.Code != c.status || !strings.Contains(reply.Body.String(), c.want) {
			t.Errorf("%s gave %d %s, want %d with %s", c.request, reply.Code, reply.Body, c.status, c.want)
		}
	}
}
