package upstream

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// serveDNS answers on one port of the loopback, over UDP and TCP.
func serveDNS(t *testing.T, answer func(reply *dnsmessage.Message, overTCP bool)) netip.AddrPort {
	t.Helper()
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tcp.Close() })
	udp, err := net.ListenPacket("udp", tcp.Addr().String())
	if err != nil {
		return serveDNS(t, answer) // that port is taken for UDP
	}
	t.Cleanup(func() { _ = udp.Close() })
	respond := func(query []byte, overTCP bool) []byte {
		var reply dnsmessage.Message
		_ = reply.Unpack(query)
		reply.Response = true
		answer(&reply, overTCP)
		packet, _ := reply.Pack()
		return packet
	}
	go func() {
		query := make([]byte, maxDatagram)
		for size, client, err := udp.ReadFrom(query); err == nil; size, client, err = udp.ReadFrom(query) {
			_, _ = udp.WriteTo(respond(query[:size], false), client)
		}
	}()
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			var size uint16
			_ = binary.Read(conn, binary.BigEndian, &size)
			query, _ := io.ReadAll(io.LimitReader(conn, int64(size)))
			reply := respond(query, true)
			_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
			conn.Close()
		}
	}()
	return netip.MustParseAddrPort(tcp.Addr().String())
}

func TestRecordsComeAsTheNameserverHasThem(t *testing.T) {
	text := []string{"one", "two"}
	broken := serveDNS(t, func(reply *dnsmessage.Message, _ bool) { reply.RCode = dnsmessage.RCodeServerFailure })
	working := serveDNS(t, func(reply *dnsmessage.Message, overTCP bool) {
		switch name := reply.Questions[0].Name; {
		case name.String() == "missing.test.":
			reply.RCode = dnsmessage.RCodeNameError
		case name.String() == "large.test." && !overTCP:
			reply.Truncated = true
		case name.String() != "empty.test.":
			reply.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: name}, Body: &dnsmessage.TXTResource{TXT: text}}}
		}
	})
	ask := func(name string, servers ...netip.AddrPort) ([]dnsmessage.Resource, error) {
		return Records(t.Context(), servers, name, dnsmessage.TypeTXT)
	}
	for _, name := range []string{"small.test", "large.test"} {
		records, err := ask(name, broken, working)
		if err != nil || len(records) != 1 {
			t.Fatalf("%s: got %v, %v", name, records, err)
		}
		if got, ok := records[0].Body.(*dnsmessage.TXTResource); !ok || !slices.Equal(got.TXT, text) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if records, err := ask("empty.test", working); err != nil || len(records) != 0 {
		t.Errorf("a name without such records: got %v, %v", records, err)
	}
	if _, err := ask("missing.test", working); !errors.As(err, new(*net.DNSError)) {
		t.Errorf("a missing name: got %v", err)
	}
	if _, err := ask("small.test", broken); err == nil || errors.As(err, new(*net.DNSError)) {
		t.Errorf("a broken server: got %v", err)
	}
}

// Whatever resolv.conf holds, there is a server to ask.
func FuzzNameservers(f *testing.F) {
	f.Add("#nameserver 192.0.2.1\nnameserver\nnameserver\tfe80::1%eth0\r\nnameserver x")
	f.Fuzz(func(t *testing.T, settings string) {
		if servers := nameserversIn(settings); len(servers) == 0 || slices.ContainsFunc(servers, func(s netip.AddrPort) bool { return !s.IsValid() }) {
			t.Errorf("got %v", servers)
		}
	})
}
