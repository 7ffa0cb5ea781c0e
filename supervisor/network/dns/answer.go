package dns

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"ack-run/policy/hosts"
)

const timeToLive = 10 // seconds

// isPassedOn reports whether records of a type come from the host's nameserver as they are. None of these holds
// an address, as HTTPS does, which would let a client connect without its name being known.
func isPassedOn(kind dnsmessage.Type) bool {
	const naptr, ds, sshfp, dnskey, tlsa, caa = 35, 43, 44, 48, 52, 257
	switch kind {
	case dnsmessage.TypeCNAME, dnsmessage.TypeSRV, dnsmessage.TypeTXT, dnsmessage.TypeMX, dnsmessage.TypeNS, dnsmessage.TypeSOA,
		naptr, ds, sshfp, dnskey, tlsa, caa:
		return true
	default:
		return false
	}
}

// ErrRefused is how a Source refuses a question.
var ErrRefused = errors.New("refused by the policy")

// Source has the answers. It is asked only about well-formed names other than localhost and the machine's own.
type Source interface {
	// Addresses returns what the run should connect to for the name.
	Addresses(ctx context.Context, name string) ([]netip.Addr, error)
	// Records returns the name's records of another type.
	Records(ctx context.Context, name string, kind dnsmessage.Type) ([]dnsmessage.Resource, error)
}

// Answer returns the reply to a query, or nil for what is no query. No byte of the query goes further
// than this: the Source sees only the name. A reply is cut to limit bytes.
func Answer(ctx context.Context, source Source, query []byte, limit int) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.Questions, reply.RCode = []dnsmessage.Question{question}, dnsmessage.RCodeNotImplemented
	default:
		reply.Answers, err = lookUp(ctx, source, question)
		reply.Questions, reply.RCode = []dnsmessage.Question{question}, responseCode(err)
	}
	packet, err := reply.Pack()
	if err != nil || len(packet) > limit {
		reply.Answers, reply.Truncated = nil, true
		packet, _ = reply.Pack() // nil, if the question itself cannot be written
	}
	return packet
}

func responseCode(err error) dnsmessage.RCode {
	var failure *net.DNSError
	switch {
	case err == nil:
		return dnsmessage.RCodeSuccess
	case errors.Is(err, ErrRefused):
		return dnsmessage.RCodeRefused
	case errors.As(err, &failure) && failure.IsNotFound:
		return dnsmessage.RCodeNameError
	}
	return dnsmessage.RCodeServerFailure
}

func lookUp(ctx context.Context, source Source, question dnsmessage.Question) ([]dnsmessage.Resource, error) {
	target, err := hosts.ParseTarget(question.Name.String())
	switch {
	case err != nil:
		return nil, &net.DNSError{IsNotFound: true}
	case target.Name == "": // nothing else with a final dot parses as an address
		return addressRecords(question, []netip.Addr{hosts.Localhost(), netip.IPv6Loopback()}), nil
	case isOwnName(target.Name): // /etc/hosts has only this address for it, so a client may ask here for an IPv6 one
		return addressRecords(question, []netip.Addr{hosts.Localhost()}), nil
	}
	switch kind := question.Type; {
	case kind == dnsmessage.TypeA || kind == dnsmessage.TypeAAAA:
		addrs, err := source.Addresses(ctx, target.Name)
		return addressRecords(question, addrs), err
	case isPassedOn(kind):
		records, err := source.Records(ctx, target.Name, kind)
		return slices.DeleteFunc(records, func(r dnsmessage.Resource) bool { return !isPassedOn(r.Header.Type) }), err
	default:
		return nil, nil
	}
}

func isOwnName(name string) bool {
	hostname, _ := os.Hostname()
	return strings.EqualFold(name, hostname)
}

func addressRecords(question dnsmessage.Question, addrs []netip.Addr) (records []dnsmessage.Resource) {
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: timeToLive}
	for _, addr := range addrs {
		if question.Type == dnsmessage.TypeA && addr.Is4() {
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		} else if question.Type == dnsmessage.TypeAAAA && addr.Is6() {
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return records
}
