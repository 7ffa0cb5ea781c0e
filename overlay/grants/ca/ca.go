// Package ca is the certificate authority of one run. The run trusts it, so the supervisor can terminate TLS for
// the hosts that get credentials. Its key is never written to a file or shown to the run.
package ca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"ack-run/policy"
	"ack-run/policy/hosts"
)

const (
	certificateLife = 365 * 24 * time.Hour
	maxCached       = 256 // a wildcard entry covers any number of names
)

// Authority issues server certificates. It is safe for concurrent use.
type Authority struct {
	pair   policy.KeyPair
	issued *lru.Cache[string, *tls.Config] // by host
}

// New makes a key and its certificate.
func New() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the run's TLS key: %w", err)
	}
	self := template("ack-run, for one run")
	self.IsCA, self.MaxPathLenZero, self.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, self, self, key.Public(), key)
	if err != nil {
		return nil, fmt.Errorf("make the run's TLS certificate: %w", err)
	}
	raw, err := key.Bytes()
	return From(policy.KeyPair{Certificate: der, Key: raw}), err
}

// From returns the authority that a Plan carries.
func From(pair policy.KeyPair) *Authority {
	issued, _ := lru.New[string, *tls.Config](maxCached) // fails only for a size below 1
	return &Authority{pair: pair, issued: issued}
}

// KeyPair is the authority as plain data, for a Plan.
func (a *Authority) KeyPair() policy.KeyPair { return a.pair }

func template(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
		NotBefore: now.Add(-time.Hour), NotAfter: now.Add(certificateLife),
	}
}

// PEM is the certificate that the run must trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.pair.Certificate})
}

// Server returns the settings with which the supervisor answers as the target.
func (a *Authority) Server(target hosts.Target) (*tls.Config, error) {
	if config, ok := a.issued.Get(target.Host()); ok {
		return config, nil
	}
	parent, parentErr := x509.ParseCertificate(a.pair.Certificate)
	signer, signerErr := ecdsa.ParseRawPrivateKey(elliptic.P256(), a.pair.Key)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(parentErr, signerErr, err); err != nil {
		return nil, err
	}
	leaf := template("ack-run")
	leaf.KeyUsage, leaf.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	switch {
	case target.Name != "":
		leaf.DNSNames = []string{target.Name}
	case target.Host() == "localhost":
		leaf.DNSNames, leaf.IPAddresses = []string{"localhost"}, []net.IP{hosts.Localhost().AsSlice(), net.IPv6loopback}
	default:
		leaf.IPAddresses = []net.IP{target.Addr.AsSlice()}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, parent, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		NextProtos:   []string{"http/1.1", "http/1.0"},
	}
	a.issued.Add(target.Host(), config)
	return config, nil
}
