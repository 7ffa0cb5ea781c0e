package upstream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"ack-run/policy/hosts"
)

const (
	dnsPort = 53
	// A server has this long for each of two tries, as resolv.conf's defaults have it.
	queryTime  = 5 * time.Second
	queryTries = 2
	// maxDatagram is what crosses any usual network unfragmented.
	maxDatagram = 1232
)

// Nameservers returns those of the host's /etc/resolv.conf. Without any, the C library asks the host itself.
func Nameservers() []netip.AddrPort {
	settings, _ := os.ReadFile("/etc/resolv.conf")
	return nameserversIn(string(settings))
}

func nameserversIn(settings string) (servers []netip.AddrPort) {
	for line := range strings.Lines(settings) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			if addr, err := netip.ParseAddr(words[1]); err == nil {
				servers = append(servers, netip.AddrPortFrom(addr, dnsPort))
			}
		}
	}
	if servers == nil {
		return []netip.AddrPort{netip.AddrPortFrom(hosts.Localhost(), dnsPort)}
	}
	return servers
}

// Records returns the first answer that one of the servers has. Package net cannot stand in: it knows
// few types, joins the strings of a TXT record, and takes a name without such records for a missing name.
func Records(ctx context.Context, servers []netip.AddrPort, name string, kind dnsmessage.Type) ([]dnsmessage.Resource, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	wireName, err := dnsmessage.NewName(name + ".")
	if err != nil {
		return nil, err
	}
	question := dnsmessage.Question{Name: wireName, Type: kind, Class: dnsmessage.ClassINET}
	for _, server := range slices.Repeat(servers, queryTries) {
		reply, err := exchange(ctx, "udp", server, question)
		if err == nil && reply.Truncated {
			reply, err = exchange(ctx, "tcp", server, question)
		}
		if err == nil && reply.RCode == dnsmessage.RCodeSuccess {
			return reply.Answers, nil
		} else if err == nil && reply.RCode == dnsmessage.RCodeNameError {
			return nil, &net.DNSError{Name: name, IsNotFound: true}
		}
	}
	return nil, fmt.Errorf("no nameserver answers for %s", name)
}

// exchange asks one server once. Of a truncated reply it returns only the header.
func exchange(ctx context.Context, network string, server netip.AddrPort, question dnsmessage.Question) (reply dnsmessage.Message, err error) {
	options := dnsmessage.Resource{Body: &dnsmessage.OPTResource{}}
	_ = options.Header.SetEDNS0(maxDatagram, dnsmessage.RCodeSuccess, false) // it never fails
	query := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(rand.Uint32()), RecursionDesired: true},
		Questions: []dnsmessage.Question{question}, Additionals: []dnsmessage.Resource{options},
	}
	packet, err := query.Pack()
	if err == nil {
		packet, err = roundTrip(ctx, network, server, packet)
	}
	if err != nil {
		return reply, err
	}
	if reply.Header, err = new(dnsmessage.Parser).Start(packet); err != nil || !reply.Response || reply.ID != query.ID {
		return reply, errors.New("the reply is not for this query")
	}
	if !reply.Truncated {
		err = reply.Unpack(packet)
	}
	return reply, err
}

func roundTrip(ctx context.Context, network string, server netip.AddrPort, query []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTime)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, server.String())
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if network == "udp" {
		if _, err := conn.Write(query); err != nil {
			return nil, err
		}
		reply := make([]byte, maxDatagram)
		size, err := conn.Read(reply)
		return reply[:size], err
	}
	if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(query))), query...)); err != nil {
		return nil, err
	}
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	reply := make([]byte, size)
	_, err = io.ReadFull(conn, reply)
	return reply, err
}
