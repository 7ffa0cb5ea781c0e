package view

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strings"
)

const accounts = "/etc/passwd"

// addAccount makes a caller from LDAP, SSSD or systemd known inside, where those services' sockets are
// absent. Without an entry, ssh refuses to start.
func (b *builder) addAccount() {
	table, err := readSmall(accounts)
	if err != nil {
		return
	}
	if entry := missingAccount(table, b.uid, os.Getgid(), cmp.Or(b.env["LOGNAME"], b.env["USER"]), b.env["HOME"], b.env["SHELL"]); entry != "" {
		b.addFile(accounts, append([]byte(entry), table...))
	}
}

// missingAccount returns the line that the table lacks for a user, or "".
func missingAccount(table []byte, uid uint32, gid int, name, home, shell string) string {
	id := fmt.Appendf(nil, "%d:", uid)
	for line := range bytes.Lines(table) {
		account, rest, _ := bytes.Cut(line, []byte(":"))
		if _, rest, _ = bytes.Cut(rest, []byte(":")); bytes.HasPrefix(rest, id) {
			return ""
		} else if string(account) == name {
			name = ""
		}
	}
	field := func(text, fallback string) string {
		if text == "" || strings.ContainsAny(text, ":\n") {
			return fallback
		}
		return text
	}
	return fmt.Sprintf("%s:x:%d:%d::%s:%s\n", field(name, fmt.Sprint("user", uid)), uid, gid, field(home, "/"), field(shell, "/bin/sh"))
}
