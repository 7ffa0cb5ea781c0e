package detect

import (
	"slices"
	"strings"
)

// SecretName reports whether a variable or setting of this name usually holds a secret.
func SecretName(name string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r < 'A' || r > 'Z' })
	if len(words) == 0 || name == "PWD" {
		return false
	}
	// GitLab's runner passes registry logins to every job, and 1Password's `op signin` exports a token for each account.
	if name == "DOCKER_AUTH_CONFIG" || strings.HasPrefix(name, "OP_SESSION_") {
		return true
	}
	switch words[len(words)-1] {
	case "FILE", "DIR", "PATH", "HOME", "ENABLED", "TYPE", "MODE", "TTL", "MS", "TIMEOUT", "LIMIT":
		return false // it says where a secret is, or how one is used
	case "AUTH", "SESSION":
		return !slices.Contains([]string{"XDG", "DESKTOP", "KDE"}, words[0])
	}
	return slices.ContainsFunc(words, func(word string) bool {
		switch word {
		case "KEY", "KEYS", "PASS", "PWD", "PW", "PAT", "JWT", "DSN", "CREDS", "COOKIE", "BEARER", "AUTHORIZATION",
			"WEBHOOK", "MNEMONIC", "SSHPASS":
			return true
		}
		return hasAnySuffix(word, "TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
			"APIKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY", "AUTHKEY")
	})
}

// nameKind is what a name in running text says about the value after it. Running text is full of
// harmless names such as "key" and "session", so it needs a finer answer than SecretName gives.
type nameKind int

const (
	ordinaryName nameKind = iota
	doubtfulName          // the value is a secret if it looks generated
	certainName           // any value is a secret
)

func classifyName(name string) nameKind {
	lower := strings.ToLower(strings.ReplaceAll(strings.TrimLeft(name, "-"), "-", "_"))
	switch {
	case strings.HasPrefix(lower, "no_"), strings.Contains(lower, "public"):
		return ordinaryName
	case lower == "pass", hasAnySuffix(lower, "token", "secret", "password", "passwd", "passphrase", "credentials", "authorization", "cookie",
		"apikey", "api_key", "accesskey", "access_key", "secretkey", "secret_key", "privatekey", "private_key", "accountkey", "account_key",
		"auth_key", "_auth", "_pass", "_pat", "_pwd", "storepass", "keypass"):
		return certainName
	case !SecretName(name):
		return ordinaryName
	case name == strings.ToUpper(name) && lower != "key": // an environment variable
		return certainName
	}
	return doubtfulName
}

// isSignatureParameter knows the query parameters that grant access although their names sound harmless.
func isSignatureParameter(name string) bool {
	name = strings.ToLower(name)
	return name == "sig" || name == "code" || name == "appid" || strings.HasSuffix(name, "signature")
}

func hasAnySuffix(text string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
