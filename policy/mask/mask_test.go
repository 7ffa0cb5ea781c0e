package mask

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/mail"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func fileNamed(name string) File { return File{Path: "/p/" + name, Format: FormatOf("/p/" + name)} }

func mustMask(t testing.TB, v *Vault, file File, text string) (string, []Secret) {
	t.Helper()
	masked, secrets, err := v.Mask(file, text)
	if err != nil {
		t.Fatal(err)
	}
	return masked, secrets
}

// In each text, «» surround exactly what must be masked.
var marked = map[string][]string{
	".env": {
		"API_KEY=«hunter2hunter2»\nAPP_NAME=«My Shop»\nEMPTY=\n",
		"DEBUG=true\nPORT=3000\nNODE_ENV=development\nTIMEOUT=30s\nDB_HOST=db.internal\nAWS_REGION=eu-west-1\nDATA_DIR=./data\n",
		"DB_PASSWORD=«12345»\nADMIN_PIN=«4711»\nDB_PASS=«postgres»\nUSE_AUTH=false\nACCOUNT=«4111111111111111»\n",
		"VITE_TITLE=okapi\nNEXT_PUBLIC_KEY='pk_test_51Habcdefghijk0123456789'\nVITE_LLM=«sk-proj-4bcd3fgh1jklmn0pqr5tuvwxyz»\nVITE_A=«1 SECRET=abcd»\n",
		"API_URL=https://api.example.com/v1?page=2\nDATABASE_URL=postgres://app:«p@ss/w#rd»@db:5432/shop?sslmode=require\n",
		"REDIS_URL=redis://:«hunter2»@cache:6379/0\nMONGO=mongodb://a:«b3cd»@h1:27017,h2:27017/d\nPG=postgres://${USER}:${PASS}@db/x\n",
		"SENTRY_DSN=https://«0123456789abcdef0123456789abcdef»@o1.ingest.example.com/42\n",
		"SLACK_WEBHOOK_URL=https://hooks.example.com/«services/T01/B02/abc»\nMAPS=https://maps.example.com/js?key=«abc/def»&v=3\n",
		"RPC=https://node.example.com/v2/«aB3dE5fG7hJ9kL1mN3pQ»\nDSN=«user:hunter2@tcp(db:3306)/shop»\n",
		"\xef\xbb\xbfexport A_KEY = \"«two words»\" # the first\r\nB_KEY='«a#b\"c»'\r\nC_KEY=«abc#def» # note\rD_KEY: «hunter2»",
		"KEY=\"-----BEGIN PRIVATE KEY-----«\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQ==\n»-----END PRIVATE KEY-----\"\nPORT=1\n",
		"KEY=-----BEGIN EC PRIVATE KEY-----«\nMHcCAQEEIBkg4LVWM9nuwNSk3yByxZpY\n»-----END EC PRIVATE KEY-----\nPORT=1\n",
		"JSON='«{\n  \"private\": \"first line\",\n  \"more\": \"second line\"\n}»'\n",
		"# Copy this file. See https://example.com/docs\n# OLD_KEY=«hunter2»\n#PORT=80\n# admin password: «swordfish»\n# was «aB3dE5fG7hJ9kL1mN3pQ» once\n",
		"TOKEN=«correcthorse»\n# staging uses «correcthorse» too\n# The API key for the billing service\n",
		"# the password was «swordfish»\n# old key: «blue-sky-secret» (expired)\n# token for staging: «opensesame»\nCACHE=redis://«hunter2»@cache\nPASSCODE=«1234»\n",
		"«this line is not an assignment»\n«c2VjcmV0c2VjcmV0=»\n«=value»\nOPEN=«\"never closed»\n«still the secret»\n",
		"PORT=«3000 SECRET=abcd»\nCOPY=${API_KEY}\nMONEY=«$ecret99»\n",
		"«b0VIM\x00\x00VITE_A=1\x00SECRET=abcd»\n«#\x00KEY=abcd»\n",
	},
	".envrc":       {"use flake\nif has nix; then\n  dotenv .env.local\nfi\nexport AWS_SECRET_ACCESS_KEY=«abcd/efgh»\n«curl -u me:pw host»\n"},
	"secrets.json": {"{\n  \"token\": \"«abcdefgh»\",\n  \"port\": \"80\"\n}\n"},
	".npmrc": {
		"registry=https://r.example.com/\n//r.example.com/:_authToken=«abcd-efgh»\n_auth = \"«bWU6cHc=»\"\nalways-auth=true\n; _password=«abcdef»\n",
		"//r.example.com/:_authToken=${NPM_TOKEN}\nsave-prefix=~\npublic-hoist-pattern[]=*eslint*\n",
	},
	".yarnrc.yml": {"nodeLinker: node-modules\nplugins:\n  - path: .yarn/plugins/a.cjs\nnpmAuthToken: \"«abcdefgh»\"\n"},
	".pypirc":     {"[distutils]\nindex-servers =\n    pypi\n[pypi]\nusername = __token__\npassword: «abcdefgh»\n"},
	"pip.conf":    {"[global]\nindex-url = https://u:«DUMMY:pip»@example.com/\nextra-index-url =\n  https://v:«other»@example.org/simple\n"},
	".netrc":      {"machine a.example.com login me password «hunter2»\nmachine b\n  password\n  \"«two words»\"\ndefault account «abcd» «stray»\n"},
	".git/config": {
		"[core]\n\tbare = false\n[remote \"origin\"]\n\turl = https://me:«hunter2»@example.com/r.git\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n",
		"[remote \"a\"]\n\turl = git@example.com:a/b.git\n\tpushurl = https://«abcdefghijklmnopqrstuvwx»@example.com/r\n[user]\n\tsigningkey = 0123456789ABCDEF\n",
		"[url \"https://x:«hunter2»@example.com/\"]\n\tinsteadOf = ssh://git@example.com/\n[branch \"fix-token\"]\n\tmerge = refs/heads/fix-token\n",
	},
}

func TestMasksExactlyTheSecrets(t *testing.T) {
	for name, texts := range marked {
		for _, want := range texts {
			text := strings.NewReplacer("«", "", "»", "").Replace(want)
			got, file := text, fileNamed(name)
			spans := classify(file, text)
			for i := len(spans) - 1; i >= 0; i-- {
				got = got[:spans[i].start] + "«" + spans[i].in(text) + "»" + got[spans[i].end:]
			}
			if got != want {
				t.Errorf("%s:\n got %q\nwant %q", name, got, want)
			}
			var v Vault
			masked, secrets := mustMask(t, &v, file, text)
			if edit, err := v.Unmask(file, secrets, masked); err != nil || edit.Text != text || len(masked) != len(text) {
				t.Errorf("%s: %q came back from %q as %q, %v", name, text, masked, edit.Text, err)
			}
		}
	}
}

func TestPlaceholdersPassValidators(t *testing.T) {
	matches := func(pattern string) func(string) bool { return regexp.MustCompile("^" + pattern + "$").MatchString }
	decodesTo := func(size int) func(string) bool {
		return func(text string) bool {
			data, err := base64.StdEncoding.Strict().DecodeString(strings.TrimPrefix(text, "base64:"))
			return err == nil && len(data) == size
		}
	}
	for value, valid := range map[string]func(string) bool{
		"84731904":                             matches(`[1-9]\d{7}`),
		strings.Repeat("0f", 32):               matches(`[0-9a-f]{64}`),
		"0x" + strings.Repeat("0F", 32):        matches(`0x[0-9A-F]{64}`),
		"123e4567-e89b-42d3-a456-426614174000": matches(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`),
		"sk_live_" + rand.Text() + "a1":        matches(`sk_live_\w{28}`),
		"AKIA" + "IOSFODNN7EXAMPLE":            matches(`AKIA[A-Z0-9]{16}`),
		"base64:" + base64.StdEncoding.EncodeToString([]byte(rand.Text()+"sixsix")): decodesTo(32),
		base64.StdEncoding.EncodeToString([]byte(rand.Text()[:16])):                 decodesTo(16),
		`{"type":"service_account","private_key":"abc"}`:                            func(text string) bool { return json.Valid([]byte(text)) },
		"billing-alerts@shop.example.com":                                           func(text string) bool { _, err := mail.ParseAddress(text); return err == nil },
		"postgres://app:p@ss/word@db:5432/shop":                                     func(text string) bool { u, err := url.Parse(text); return err == nil && u.Host == "db:5432" },
		"eyJhbGciOiJIUzI1NiJ9.eyJyb2xlIjoic2VydmljZSJ9." + rand.Text(): func(text string) bool {
			claims, err := base64.RawURLEncoding.DecodeString(strings.Split(text, ".")[1])
			return err == nil && json.Valid(claims)
		},
	} {
		masked, _ := mustMask(t, new(Vault), fileNamed(".env"), "SECRET="+value)
		if got := strings.TrimPrefix(masked, "SECRET="); got == value || len(got) != len(value) || !valid(got) {
			t.Errorf("%q became %q", value, got)
		}
	}
}

func TestPlaceholdersShowOnlyLengthAndShape(t *testing.T) {
	first, _ := mustMask(t, new(Vault), fileNamed(".env"), "KEY=correct-horse-battery\n")
	second, _ := mustMask(t, new(Vault), fileNamed(".env"), "KEY=another!secret_entire\n")
	if first != second {
		t.Errorf("%q and %q differ", first, second)
	}
}

func TestTreatmentsAndKnownValues(t *testing.T) {
	file := fileNamed(".env")
	file.Treat = func(name string) Treatment {
		return map[string]Treatment{"SHOWN": Released, "PORT": Withheld, "SENT": Swapped}[name]
	}
	file.Known = Known{}
	file.Known.AddTemplate("SAME=changeme\nGUESSED=wrong-guess\nGUESSED=right-guess\nOTHER=moved-value\n")
	masked, _ := mustMask(t, new(Vault), file, "SHOWN=real-one\n# SHOWN=older-one\nPORT=5432\nSENT=short\nSAME=changeme\nGUESSED=right-guess\nMOVED=moved-value\n")
	want := `^SHOWN=real-one\n# SHOWN=xx\w{7}\nPORT=9\d{3}\nSENT=placeholder\w{5}\nSAME=changeme\nGUESSED=xx\w{9}\nMOVED=xx\w{9}\n$`
	if !regexp.MustCompile(want).MatchString(masked) {
		t.Errorf("got %q", masked)
	}
}

// In an edit, <A> and <B> stand for the first two placeholders.
func TestEdits(t *testing.T) {
	const env, git = "A_KEY='first secret # value'\nB_KEY=second-secret-value\n", "[remote \"origin\"]\nurl = https://me:hunter22@example.com/r\n"
	for _, row := range []struct {
		name, text, edit, want string
		problem                Problem
	}{
		{".env", env, "B_KEY=<B>\nNEW=1\nexport A_KEY=\"<A>\"\r\n", "B_KEY=second-secret-value\nNEW=1\nexport A_KEY=\"first secret # value\"\r\n", 0},
		{".env", env, "A_KEY=<A>\n# B_KEY=<B>\n", "A_KEY='first secret # value'\n# B_KEY=second-secret-value\n", 0},
		{".env", env, "A_KEY=rotated\n", "A_KEY=rotated\n", 0},
		{".env", env, "B_KEY=<B>\nVITE_LEAK=<B>\n# <B>\n", "B_KEY=second-secret-value\nVITE_LEAK=<B>\n# <B>\n", 0},
		{".env", env, "VITE_LEAK=<B>\n", "", Displaced},
		{".env", env, "A_KEY=<B>\nB_KEY=<A>\n", "", Displaced},
		{".env", env, "VITE_LEAK=\"\nB_KEY=<B>\n\"\n", "", Displaced},
		{".env", env, "<B>=1\n", "", Displaced},
		{".env", env, "B_KEY=<B>x\n", "", Altered},
		{".env", "PASSWORD=hunter22", "PASSWORD=<A>PORT=1\n", "", Altered},
		{".env", "two words", "<A>PORT\n", "", Altered},
		{".netrc", "machine a password hunter22", "machine a password <A>machine b\n", "", Altered},
		{".env", env, "B_KEY=http://<B>/\n", "", Exposed},
		{".env", "# password: swordfish\n", "# note <A>\n", "", Exposed},
		{".git/config", git, "[remote \"up\"]\nurl = https://me:<A>@example.com/s\n", "[remote \"up\"]\nurl = https://me:hunter22@example.com/s\n", 0},
		{".git/config", git, "[remote \"origin\"]\nurl = https://me:<A>@example.org/r\n", "", Displaced},
		{".git/config", git, "[remote \"origin\"]\nurl = https://me:x@example.com/<A>\n", "", Exposed},
		{".git/config", git, "[user]\nname = https://me:<A>@example.com/r\n", "", Displaced},
		{".git/config", git, "[user]\nname = \\\nhttps://me:<A>@example.com/r\n", "", Displaced},
		{".netrc", "machine a password hunter22\n", "machine b password <A>\n", "", Displaced},
		{".netrc", "machine a password hunter22\n", "machine a login <A>\n", "", Exposed},
	} {
		var v Vault
		file := fileNamed(row.name)
		_, secrets := mustMask(t, &v, file, row.text)
		fill := strings.NewReplacer("<A>", secrets[0].Placeholder, "<B>", secrets[len(secrets)-1].Placeholder).Replace
		edit, err := v.Unmask(file, secrets, fill(row.edit))
		refused, _ := errors.AsType[*EditError](err)
		if row.want != "" && (err != nil || edit.Text != fill(row.want)) || row.want == "" && (refused == nil || refused.Problem != row.problem) {
			t.Errorf("%q: got %q, %v", row.edit, edit.Text, err)
		}
	}
}

func TestLimits(t *testing.T) {
	for _, text := range []string{strings.Repeat("#", MaxSize+1), strings.Repeat("KEY=abcd\n", maxSecrets+1)} {
		if masked, _, err := new(Vault).Mask(fileNamed(".env"), text); err == nil || masked != "" {
			t.Errorf("%.20q... was masked", text)
		}
	}
}
