//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"testing"

	"ack-run/scripts/mock"
	"ack-run/scripts/testhost"
)

func TestJavaGetsACredentialAndTheRules(t *testing.T) {
	t.Parallel()
	f := New(t)
	api := f.site(testhost.Public, f.companyAuthority(), nil)
	f.Setenv("TOKEN=real-token-value")
	f.Write("Get.java", `class Get { public static void main(String[] urls) {
		for (var url : urls) try {
			var connection = new java.net.URL(url).openConnection();
			connection.setRequestProperty("X-Token", System.getenv("TOKEN"));
			connection.getInputStream().transferTo(System.out);
		} catch (Exception e) { System.out.println(e); }
	}}`)
	persona := f.personaWith(`"policy": {"network": {"allow": [%q]}, "credentials": {"TOKEN": [%[1]q], "FORGOTTEN": [%[1]q]}}`, api.Name)
	f.Sandboxed(persona, fmt.Sprintf("java -XX:TieredStopAtLevel=1 Get.java https://%s https://other.%[1]s", api.Name)).
		OK().Prints("^hello").Prints("ConnectException").Warns("lists FORGOTTEN under credentials, but it is not set")
	f.expect("the requests", api.seen(), "X-Token: real-token-value")
}

func TestRootsEnvDenyCoversCredentials(t *testing.T) {
	f := New(t)
	persona := f.personaWith(`"policy": {"credentials": {"DEPLOY_TOKEN": ["api.test"]}}`)
	f.Setenv("DEPLOY_TOKEN=real-token-value")
	f.Sandboxed(persona, "echo $DEPLOY_TOKEN").OK().Prints("placeholder")
	f.Check(os.MkdirAll("/etc/ack-run", 0o755))
	f.Check(os.WriteFile("/etc/ack-run/policy.json", []byte(`{"env": {"deny": ["DEPLOY_*"]}}`), 0o644))
	defer func() { f.Check(os.Remove("/etc/ack-run/policy.json")) }()
	f.Sandboxed(persona, "true").Exits(125).Warns("root's policy has DEPLOY_TOKEN in env.deny")
}

// The mock does not speak these clouds' formats, so it only shows what reaches them.
func TestHarnessReachesBedrockAndVertex(t *testing.T) {
	t.Parallel()
	for host, cloud := range map[string]struct {
		env  []string
		want string
	}{
		"bedrock-runtime.eu-west-3.amazonaws.com": {
			[]string{"CLAUDE_CODE_USE_BEDROCK=1", "AWS_REGION=eu-west-3", "AWS_EC2_METADATA_DISABLED=true", "AWS_BEARER_TOKEN_BEDROCK=real-cloud-key"},
			`(?s)POST /model/.*Authorization: Bearer real-cloud-key`,
		},
		"europe-west9-aiplatform.googleapis.com": {
			[]string{"CLAUDE_CODE_USE_VERTEX=1", "CLOUD_ML_REGION=europe-west9", "ANTHROPIC_VERTEX_PROJECT_ID=p", "CLAUDE_CODE_SKIP_VERTEX_AUTH=1", "METADATA_SERVER_DETECTION=none"},
			`POST /v1/projects/p/locations/europe-west9/`,
		},
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			f := New(t)
			web := f.site(testhost.Public, f.companyAuthority(), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				http.Error(w, `{"message": "the cloud answers"}`, http.StatusBadRequest)
			}))
			f.Check(testhost.SetName(host, web.IP))
			f.Setenv(append(cloud.env, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_MAX_RETRIES=0")...)
			f.Run("sudo", "ack-run", "claude", "ci", "-p", mock.Prompt).Prints("the cloud answers")
			f.expect("the requests", web.seen(), cloud.want)
		})
	}
}

func TestNetworkRulesByRangeAndThroughSOCKS(t *testing.T) {
	t.Parallel()
	f := New(t)
	four, six, other := f.site(testhost.Private, nil, nil), f.site(testhost.Private6, nil, nil), f.site(testhost.Public6, nil, nil)
	persona := f.personaWith(`"policy": {"network": {"allow": ["*", "%s/32:80", "[%s/128]:80"], "deny": ["%s/128"]}}`, four.IP, six.IP, other.IP)
	f.Sandboxed(persona, fetchEach+fmt.Sprintf("try %s %s [%s] %s %[1]s:81", four.Name, six.Name, six.IP, other.Name)).
		OK().Prints(`\A(.*: hello.*\n){3}(.*: failed 7\n){2}\z`)

	socks := f.Listen(testhost.Private, 1080)
	serveStreams(socks, func(client net.Conn) {
		counted := func(skip int) []byte { // a field whose length is the byte after the skipped ones
			head := make([]byte, skip+1)
			_, _ = io.ReadFull(client, head)
			field := make([]byte, head[skip])
			_, _ = io.ReadFull(client, field)
			return field
		}
		counted(1)
		fmt.Fprint(client, "\x05\x00")
		name := counted(4)
		_, _ = io.ReadFull(client, make([]byte, 2))
		if server, err := net.Dial("tcp", netip.AddrPortFrom(four.IP, 80).String()); err == nil && string(name) == "behind.test" {
			defer server.Close()
			fmt.Fprint(client, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
			go io.Copy(server, client) //nolint:errcheck // curl checks what arrives
			_, _ = io.Copy(client, server)
		}
	})
	f.Setenv("ALL_PROXY=socks5h://" + socks.Name)
	f.Sandboxed("dev", "curl -s behind.test").OK().Prints("hello from behind.test")
}
