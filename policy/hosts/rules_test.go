package hosts

import (
	"net/netip"
	"strings"
	"testing"
)

func list(text string) []string { return append([]string{}, strings.Fields(text)...) }

// judge reads "TARGET" or "TARGET=ADDRESS", the address that its name has.
func judge(t *testing.T, rules *Rules, question string) *Denial {
	t.Helper()
	text, resolved, isResolved := strings.Cut(question, "=")
	target, err := ParseTarget(text)
	if err != nil {
		t.Fatal(err)
	}
	if isResolved {
		return rules.CheckAddress(target, netip.MustParseAddr(resolved), false)
	}
	return rules.Check(target)
}

func TestRules(t *testing.T) {
	for name, c := range map[string]struct {
		layers       Layers
		open, closed string
	}{
		"the default": {
			open: "a.test:443 203.0.113.5:22 [2001:db8::1]:443 a.test=198.18.0.7 64:ff9b::203.0.113.5",
			closed: `10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 169.254.169.254 168.63.129.16 100.100.100.200 localhost:80 127.9.9.9:80 0.0.0.0
				0.1.2.3 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1
				64:ff9b::127.0.0.1 64:ff9b:1::1 2002:a9fe:a9fe:: a.test=10.0.0.1 a.test=::ffff:127.0.0.1 a.test=fe80::1%eth0`,
		},
		"names": {
			layers: Layers{Persona: Lists{Allow: list("A.test. *.b.test:443")}},
			open:   "a.test:1 A.TEST. x.b.test:443 x.y.b.test:443 x.b.test a.test=10.0.0.1",
			closed: "x.a.test xa.test a.test.evil.test b.test:443 xb.test:443 x.b.test:80 203.0.113.5 x.b.test:443=10.0.0.1 a.test=127.0.0.1 a.test=169.254.169.254 a.test=fd00:ec2::254",
		},
		"addresses": {
			layers: Layers{Persona: Lists{Allow: list("*.b.test 10.1.0.0/16:22 [fd00::/8]:443 169.254.1.1 localhost:5432 100.64.0.0/10")}},
			open:   "10.1.2.3:22 x.b.test:22=10.1.2.3 [fd00::1]:443 169.254.1.1:80 127.0.0.1:5432 [::1]:5432 x.b.test:5432=127.0.0.1 100.64.0.1",
			closed: "10.1.2.3:80 10.2.0.1:22 c.test:22=10.1.2.3 [fd00:ec2::254]:443 localhost:5433 127.0.0.2:5432 100.100.100.200",
		},
		"the widest range": {
			layers: Layers{Persona: Lists{Allow: list("0.0.0.0/0 ::/0")}},
			open:   "10.0.0.1 203.0.113.5 fd00::1", closed: "localhost:22 ::1 169.254.169.254 fe80::1 0.0.0.0",
		},
		"an empty allow list": {layers: Layers{Persona: Lists{Allow: list("")}}, closed: "a.test 203.0.113.5"},
		"deny all but allow":  {layers: Layers{Persona: Lists{Allow: list("a.test"), Deny: list("*")}}, open: "a.test", closed: "b.test"},
		"deny wins": {
			layers: Layers{Persona: Lists{Allow: list("* x.a.test"), Deny: list("*.a.test *:25 203.0.113.0/24")}},
			open:   "a.test b.test:443 b.test", closed: "x.a.test b.test:25 203.0.113.5 b.test=203.0.113.5 64:ff9b::203.0.113.5 10.0.0.1",
		},
		"flags beat the persona": {
			layers: Layers{Persona: Lists{Deny: list("* a.test 10.0.0.0/8")}, Flags: list("a.test 10.0.0.1 *.b.test")},
			open:   "a.test 10.0.0.1 x.b.test", closed: "c.test 10.0.0.2 x.b.test=10.0.0.2",
		},
		"flags close nothing": {layers: Layers{Flags: list("localhost:80")}, open: "a.test localhost:80"},
		"root beats all": {
			layers: Layers{Root: Lists{Allow: list("* corp.test"), Deny: list("a.test")}, Persona: Lists{Allow: list("* a.test 10.0.0.1")}, Flags: list("a.test localhost:80 b.test")},
			open:   "b.test corp.test=10.0.0.2", closed: "a.test 10.0.0.1 localhost:80 b.test=10.0.0.2",
		},
		"root opens nothing that the persona closes": {
			layers: Layers{Root: Lists{Allow: list("a.test")}, Persona: Lists{Deny: list("*")}}, closed: "a.test",
		},
	} {
		rules, err := New(c.layers)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, question := range list(c.open) {
			if denial := judge(t, rules, question); denial != nil {
				t.Errorf("%s: %s is closed: %v", name, question, denial)
			}
		}
		for _, question := range list(c.closed) {
			if judge(t, rules, question) == nil {
				t.Errorf("%s: %s is open", name, question)
			}
		}
	}
}

func TestTheHostsOwnPublicAddressCountsAsPrivate(t *testing.T) {
	addr := netip.MustParseAddr("203.0.113.5")
	for entry, want := range map[string]bool{"*": false, "*.test": false, "a.test": true, "203.0.113.5": true} {
		rules, _ := New(Layers{Flags: []string{entry}})
		if got := rules.CheckAddress(Target{Name: "a.test", Port: 80}, addr, true) == nil; got != want {
			t.Errorf("with %s, open is %v", entry, got)
		}
	}
}

func TestTheFixOpensWhatWasRefused(t *testing.T) {
	for _, persona := range []Lists{{}, {Deny: list("*")}, {Allow: list("b.test"), Deny: list("10.0.0.0/8")}} {
		rules, _ := New(Layers{Persona: persona})
		for _, question := range list("a.test:80=10.0.0.1 [fd00::1]:80 localhost:5432 169.254.169.254:80") {
			fix := judge(t, rules, question).Entry
			entry, err := ParseAllow(fix)
			if err != nil || judge(t, rules.With(entry), question) != nil {
				t.Errorf("%v: %s is not opened by %q: %v", persona, question, fix, err)
			}
		}
	}
}

func TestBadEntriesNameTheirCause(t *testing.T) {
	for entry, cause := range map[string]string{
		"": "no host", "https://a.test/": "URL", "a.test/path": "no path", "a.test:0": "port", "a.test:http": "port", "a.test:65536": "port",
		".a.test": `"*.example.com"`, "a*.test": "wildcard", "*.*.test": "wildcard", "bücher.test": "xn--", "\u212a.test": "xn--",
		"a.test\x00.b.test": `'\x00'`, "a.test, b.test": "','", "2130706433": "neither", "0x7f.1": "neither", "10.0.0.256": "neither",
		"10.0.0.0/33": "range", "fe80::1%eth0": "zone", "[::1": "[ADDRESS]:PORT", "localhost": "one port", "127.0.0.0/8:80": "one port",
		strings.Repeat("a", 64) + ".test": "63", strings.Repeat("a.", 127) + "a": "253", "0.0.0.0:5432": "localhost:5432", "[::]:80": "localhost:5432",
	} {
		if _, err := ParseAllow(entry); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want a mention of %s", entry, err, cause)
		}
	}
}

func FuzzPattern(f *testing.F) {
	for _, entry := range list("* *:443 *.a.test a.test:80 10.0.0.0/8 [2001:db8::/32]:443 ::ffff:10.0.0.1 localhost:1") {
		f.Add(entry, "x.a.test:443")
		f.Add("*", entry)
	}
	f.Fuzz(func(t *testing.T, entry, text string) {
		target, err := ParseTarget(text)
		if err != nil {
			return
		}
		if narrowest, err := Parse(target.String()); err != nil || !narrowest.Matches(target) {
			t.Fatalf("%q is not matched by its own entry %q: %v", text, target, err)
		}
		if strings.Trim(target.String(), "abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") != "" {
			t.Fatalf("%q keeps an odd character", target)
		}
		pattern, err := Parse(entry)
		if err != nil || pattern.IsAny() && !pattern.HasPort() || target.Port == 0 || !pattern.Matches(target) {
			return
		}
		rules, _ := New(Layers{Root: Lists{Deny: []string{entry}}})
		if rules.With(pattern).Check(target) == nil {
			t.Fatalf("a flag lifts root's %q for %q", entry, target)
		}
	})
}
