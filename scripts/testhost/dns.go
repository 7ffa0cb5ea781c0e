package testhost

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// namesDir holds a file for each DNS name, listing its addresses.
	namesDir = "/run/test-host/names"
	// DNSLog has a line for each name that the host's nameserver was asked about.
	DNSLog = "/run/test-host/dns.log"
)

// SetName makes the host's nameserver answer for name, and for all names below it.
func SetName(name string, addrs ...netip.Addr) error {
	var list strings.Builder
	for _, addr := range addrs {
		fmt.Fprintln(&list, addr)
	}
	return os.WriteFile(filepath.Join(namesDir, name), []byte(list.String()), 0o644)
}

// RemoveName undoes SetName.
func RemoveName(name string) error { return os.Remove(filepath.Join(namesDir, name)) }

func startDNS() error {
	if err := os.MkdirAll(namesDir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(DNSLog, nil, 0o644); err != nil {
		return err
	}
	conn, err := net.ListenPacket("udp", Nameserver+":53")
	if err != nil {
		return err
	}
	go func() {
		for {
			if err := answerQuery(conn); err != nil {
				fmt.Fprintln(os.Stderr, "test-host: nameserver:", err)
			}
		}
	}()
	return nil
}

func answerQuery(conn net.PacketConn) error {
	packet := make([]byte, 4096)
	size, client, err := conn.ReadFrom(packet)
	if err != nil {
		return err
	}
	var query dnsmessage.Message
	if err := query.Unpack(packet[:size]); err != nil {
		return err
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, RecursionAvailable: true, RCode: dnsmessage.RCodeNameError},
		Questions: query.Questions,
	}
	for _, question := range query.Questions {
		name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
		if err := appendLine(DNSLog, name); err != nil {
			return err
		}
		if addrs, known := lookUp(name); known {
			reply.RCode = dnsmessage.RCodeSuccess
			reply.Answers = append(reply.Answers, records(question, addrs)...)
		}
	}
	if packet, err = reply.Pack(); err != nil {
		return err
	}
	_, err = conn.WriteTo(packet, client)
	return err
}

func lookUp(name string) (addrs []string, known bool) {
	for name != "" {
		if list, err := os.ReadFile(filepath.Join(namesDir, name)); err == nil {
			return strings.Fields(string(list)), true
		}
		_, name, _ = strings.Cut(name, ".")
	}
	return nil, false
}

func records(question dnsmessage.Question, addrs []string) []dnsmessage.Resource {
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
	var answers []dnsmessage.Resource
	for _, text := range addrs {
		switch addr, _ := netip.ParseAddr(text); {
		case addr.Is4() && question.Type == dnsmessage.TypeA:
			answers = append(answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && question.Type == dnsmessage.TypeAAAA:
			answers = append(answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return answers
}
