package record

import (
	"slices"
	"strings"
	"testing"

	"ack-run/policy"
)

// In these tables, what stands between « and » must be masked, and nothing else.
func marked(text string) (given, want string) {
	for i, part := range strings.FieldsFunc(" "+text, func(r rune) bool { return r == '«' || r == '»' }) {
		given += part
		if i%2 == 1 {
			part = masked
		}
		want += part
	}
	return given[1:], want[1:]
}

func TestMaskText(t *testing.T) {
	token := strings.Repeat("a1B2", 9)
	for _, line := range []string{
		"echo «ghp_" + token + "» «sk-ant-" + token + "»",
		"git clone https://«ghp_" + token + "»@example.com/r",
		"psql postgres://me:«p@ss»@db.test:5432/x",
		`curl -H "Authorization: Bearer «abc»" -H 'X-Api-Key: «def»' example.com`,
		`curl -u me:«pw» 'https://example.com/?access_token=«abc»&page=2'`,
		`curl -d '{"user": "me", "password": "«two words»"}'`,
		`curl -d "{\"client_secret\":\"«abc»\"}"`,
		"DB_PASSWORD=«abc» make test; export API_KEY='«a b»'",
		"deploy --token «abc» --verbose",
		"-----BEGIN RSA PRIVATE KEY-----«\nMIIE\n»-----END RSA PRIVATE KEY-----",

		"TOKEN=$(cat file) curl -H \"Authorization: Bearer $TOKEN\" https://me:$PW@example.com",
		"docker run -u 1000:1000 image; git push -u origin main; sort --key=2 -u file",
		"grep -r token src; git commit -m 'rotate the secret keys'; test token == x",
		"psql --no-password db; login --password-stdin me; max_tokens=100 ssh://git@example.com:22/x",
		"pip install sk-learn-with-a-long-name; Token::new",
	} {
		if given, want := marked(line); (masker{}).text(given) != want {
			t.Errorf("got  %s\nwant %s", masker{}.text(given), want)
		}
	}
}

func TestMaskArgv(t *testing.T) {
	for _, line := range []string{
		"tool|--password|«a b»|--api-key=«c;d»|file", "curl|--user|me:«pw»", "tool|--with-token|--quiet", "sh|-c|TOKEN=«x» make test",
	} {
		given, want := marked(line)
		argv := strings.Split(given, "|")
		if got := (masker{}).argv(argv); strings.Join(got, "|") != want || strings.Join(argv, "|") != given {
			t.Errorf("got %q from %q", got, argv)
		}
	}
}

func TestMaskValuesOfVariables(t *testing.T) {
	passed := policy.Env{"STRIPE_KEY": "let-through", "USER": "longusername", "TERM": "xterm-256color"}
	caller := policy.Env{
		"DATABASE": "withheld-value", "LONGER": "withheld-value-too", "PIN": "1", "LOGNAME": "longusername",
		"no_proxy": "localhost", "SSH_AUTH_SOCK": "/run/user/1/agent", "TERM": "xterm-256color",
	}
	given, want := marked("x«withheld-value-too» «withheld-value» «let-through» 1 longusername localhost /run/user/1/agent xterm-256color")
	if got := newMasker(caller, passed).text(given); got != want {
		t.Errorf("got %s", got)
	}
}

func FuzzMask(f *testing.F) {
	for _, seed := range []string{"token=", "a://:@", "-u :", `"secret":"`, "PRIVATE KEY-----", "Authorization: Bearer", "--token "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		argv := []string{text, text, "-u", text}
		for i, got := range (masker{}).argv(slices.Clone(argv)) {
			if got != argv[i] && !strings.Contains(got, masked) {
				t.Errorf("%q became %q", argv[i], got)
			}
		}
	})
}
