package view

import (
	"slices"
	"strings"

	"ack-run/policy"
)

// credentialStores are the places in a home where programs keep keys and logins.
var credentialStores = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".password-store", ".pki", ".mozilla",
	".netrc", ".git-credentials", ".pgpass", ".npmrc", ".yarnrc.yml", ".pypirc", ".vault-token",
	".config/gcloud", ".config/gh", ".config/op", ".config/git/credentials", ".config/composer/auth.json",
	".local/share/keyrings", ".local/share/uv/credentials", ".local/share/gem/credentials", ".local/share/opencode/auth.json",
	".cargo/credentials", ".cargo/credentials.toml", ".m2/settings.xml", ".gradle/gradle.properties", ".gem/credentials",
	".composer/auth.json", ".nuget/NuGet", ".cabal/config", ".cache/huggingface/token", ".pulumi/credentials.json",
	".terraform.d/credentials.tfrc.json", ".fly/config.yml",
	".claude.json", ".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".omp/agent",
}

// personalFolders hold a person's files, whatever program may lie among them.
var personalFolders = []string{"Desktop", "Documents", "Downloads"}

// isOffLimits reports whether no default may show a real path: it is too broad, or it is, holds or
// lies in a store of credentials.
func (b *builder) isOffLimits(path string) bool {
	if policy.Within(b.places.Home, path) || policy.Within(path, b.places.State) || isSystemTop(path) && !b.isShown(path) {
		return true
	}
	if b.stores == nil {
		for _, name := range credentialStores {
			b.stores = append(b.stores, b.resolveMissing(b.places.Home+"/"+name))
		}
	}
	name, inHome := strings.CutPrefix(path, b.places.Home+"/")
	return inHome && slices.Contains(personalFolders, name) ||
		slices.ContainsFunc(b.stores, func(store string) bool { return policy.Within(path, store) || policy.Within(store, path) })
}

// isSecretName reports whether a variable or setting of this name usually holds a secret.
func isSecretName(name string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r < 'A' || r > 'Z' })
	if len(words) == 0 || name == "PWD" {
		return false
	}
	switch words[len(words)-1] {
	case "FILE", "DIR", "PATH", "HOME", "ENABLED", "TYPE", "MODE", "TTL", "MS", "TIMEOUT", "LIMIT":
		return false // says where or how, not what
	case "AUTH", "SESSION":
		return !slices.Contains([]string{"XDG", "DESKTOP", "KDE"}, words[0])
	}
	return slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "KEY", "KEYS", "PASS", "PWD", "PW", "PAT", "JWT", "DSN", "CREDS", "COOKIE", "BEARER", "AUTHORIZATION",
			"WEBHOOK", "MNEMONIC", "SSHPASS":
			return true
		}
		return slices.ContainsFunc([]string{
			"TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
			"APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "AUTHKEY",
		}, func(suffix string) bool { return strings.HasSuffix(word, suffix) })
	})
}

// holdsSecret reports whether text has a private key, a token of a well-known form, or a URL with a password.
func holdsSecret(text string) bool {
	lower := strings.ToLower(text)
	for _, mark := range []string{"private key-----", "password=", "token=", "secret=", "accountkey=", "api_key=", "api-key=", "authorization:", "authorization="} {
		if strings.Contains(lower, mark) {
			return true
		}
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"',;=:@", r) }) {
		if isToken(word) {
			return true
		}
	}
	return hasURLPassword(text)
}

func isToken(word string) bool {
	const shortest = 20
	return len(word) >= shortest && strings.ContainsAny(word, "0123456789") && slices.ContainsFunc([]string{
		"sk-", "sk_live_", "rk_live_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xoxb-", "xoxp-",
		"xapp-", "AKIA", "ASIA", "AIza", "ya29.", "npm_", "pypi-", "hf_", "hvs.", "dop_v1_", "AGE-SECRET-KEY-", "eyJ",
	}, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}

// hasURLPassword also takes a long user name for a token, as package indexes use them.
func hasURLPassword(text string) bool {
	const longestUser = 24
	for _, rest := range strings.Split(text, "://")[1:] {
		if end := strings.IndexAny(rest, " \t\r\n"); end >= 0 {
			rest = rest[:end]
		}
		user, _, found := strings.Cut(rest, "@")
		name, _, hasPassword := strings.Cut(user, ":")
		if found && !strings.Contains(name, "/") && (hasPassword || len(name) > longestUser) {
			return true
		}
	}
	return false
}

// isSecretLine judges one line of a settings file of the "name = value" or "name: value" kind.
func isSecretLine(line string) bool {
	name, _, found := strings.Cut(line, "=")
	if !found {
		name, _, found = strings.Cut(line, ": ")
	}
	return found && isSecretName(name) || holdsSecret(line)
}
