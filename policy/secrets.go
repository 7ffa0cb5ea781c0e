package policy

import (
	"slices"
	"strings"
)

// IsSecretName reports whether a variable or setting of this name usually holds a secret.
func IsSecretName(name string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return r < 'A' || r > 'Z' })
	if len(words) == 0 || name == "PWD" {
		return false
	}
	if name == "DOCKER_AUTH_CONFIG" { // registry logins, which GitLab's runner passes to every job
		return true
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

// IsToken reports whether a word has the form of a well-known provider's key.
func IsToken(word string) bool {
	const shortest = 20
	return len(word) >= shortest && strings.ContainsAny(word, "0123456789") && slices.ContainsFunc([]string{
		"sk-", "sk_live_", "sk_test_", "rk_live_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xoxb-", "xoxp-",
		"xapp-", "AKIA", "ASIA", "AIza", "ya29.", "npm_", "pypi-", "hf_", "hvs.", "dop_v1_", "AGE-SECRET-KEY-", "eyJ",
	}, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}
