package dns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

type source struct {
	Table
	asked []string
}

func (s *source) Addresses(_ context.Context, name string) ([]netip.Addr, error) {
	if s.asked = append(s.asked, name); name == "missing.test" {
		return nil, &net.DNSError{IsNotFound: true}
	}
	v4, v6, _ := s.StandIns(name, Reserved)
	return []netip.Addr{v4, v6}, nil
}

func (s *source) Records(_ context.Context, name string, _ dnsmessage.Type) ([]dnsmessage.Resource, error) {
	if s.asked = append(s.asked, name); name != "alias.test" {
		return nil, ErrRefused
	}
	alias, target := dnsmessage.MustNewName("alias.test."), dnsmessage.MustNewName("target.test.")
	return []dnsmessage.Resource{
		{Header: dnsmessage.ResourceHeader{Name: alias, Type: dnsmessage.TypeCNAME}, Body: &dnsmessage.CNAMEResource{CNAME: target}},
		{Header: dnsmessage.ResourceHeader{Name: target, Type: dnsmessage.TypeA}, Body: &dnsmessage.AResource{A: [4]byte{203, 0, 113, 5}}},
	}, nil
}

func query(name string, kind dnsmessage.Type) []byte {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}
	packet, _ := (&dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{question}}).Pack()
	return packet
}

func TestAnswers(t *testing.T) {
	s := &source{}
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		code dnsmessage.RCode
		want string
	}{
		{"A.test.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "{198, 18, 1, 0}"},
		{"b.test.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "{198, 18, 1, 1}"},
		{"a.test.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, "{32, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0}"},
		{"app.localhost.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "{127, 0, 0, 1}"},
		{"missing.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
		{"a.test:80.", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
		{"a\x00.test.", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
		{"data.test.", dnsmessage.TypeTXT, dnsmessage.RCodeRefused, ""},
		{"alias.test.", dnsmessage.TypeCNAME, dnsmessage.RCodeSuccess, "target.test."}, // and not its address
		{"unasked.test.", dnsmessage.TypeHTTPS, dnsmessage.RCodeSuccess, ""},
	} {
		var reply dnsmessage.Message
		err := reply.Unpack(Answer(t.Context(), s, query(c.name, c.kind), maxDatagram))
		if err != nil || reply.ID != 7 || reply.RCode != c.code || len(reply.Answers) != min(len(c.want), 1) || !strings.Contains(reply.GoString(), c.want) {
			t.Errorf("%q %v: %s, %v", c.name, c.kind, reply.GoString(), err)
		}
	}
	if got := strings.Join(s.asked, " "); got != "a.test b.test a.test missing.test data.test alias.test" {
		t.Errorf("the source was asked about %s", got)
	}
}

func TestTableGivesNoAddressTwice(t *testing.T) {
	var table Table
	for i := range Max {
		name := fmt.Sprint(i, ".test")
		v4, v6, _ := table.StandIns(name, Range(i%2))
		for _, addr := range []netip.Addr{v4, v6} {
			if got, isReal := table.Name(addr); got != name || isReal || table.Claim("other.test", addr) {
				t.Fatalf("%s of %s leads to %q", addr, name, got)
			}
		}
	}
	if _, _, ok := table.StandIns("one-more.test", Public); ok {
		t.Error("a full table took a name")
	}
	for _, other := range []string{"198.18.0.1", "198.19.1.0", "28.197.0.1", "2001:db8::100"} {
		if name, _ := table.Name(netip.MustParseAddr(other)); name != "" {
			t.Errorf("%s leads to %q", other, name)
		}
	}
	shared := netip.MustParseAddr("203.0.113.5")
	claims := []bool{table.Claim("a.test", shared), table.Claim("b.test", shared), table.Claim("a.test", shared)}
	if name, isReal := table.Name(shared); fmt.Sprint(claims) != "[true false true]" || name != "a.test" || !isReal {
		t.Errorf("after the claims %v, the address leads to %q", claims, name)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(query("a.test.", dnsmessage.TypeA))
	f.Add(query("_db._tcp.a.test.", dnsmessage.TypeSRV))
	f.Fuzz(func(t *testing.T, packet []byte) {
		s := &source{}
		if reply := Answer(t.Context(), s, packet, maxDatagram); reply != nil {
			if err := new(dnsmessage.Message).Unpack(reply); err != nil || len(reply) > maxDatagram {
				t.Fatalf("a reply of %d bytes: %v", len(reply), err)
			}
		}
		if asked := strings.Join(s.asked, " "); strings.Trim(asked, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			t.Fatalf("the source was asked about %q", asked)
		}
	})
}
