package hosts

import "fmt"

// Denial explains a refused connection. Its fields are those of policy.Refusal.
type Denial struct {
	What, Rule, Fix string
	Entry           string // the flag entry that lifts it, if one does. It stands in for Fix
}

func deny(t Target, rule, fix string) *Denial {
	return &Denial{What: fmt.Sprintf("connect to %q", t), Rule: rule, Fix: fix}
}

func (d Denial) withWhat(format string, args ...any) *Denial {
	d.What = fmt.Sprintf(format, args...)
	return &d
}

// OfLookup rewords the denial for a DNS query.
func (d Denial) OfLookup(name string) *Denial { return d.withWhat("look up %q", name) }

// OfRequest rewords the denial for a request that names a closed host, on a connection to an open one.
func (d Denial) OfRequest(connected, named Target) *Denial {
	return d.withWhat("ask %q for %q", connected, named.Host())
}

// OfPage rewords the denial for a page that the run wants opened in the user's browser.
func (d Denial) OfPage(t Target) *Denial { return d.withWhat("open a page of %q", t) }

// OfEntry rewords the denial for `ack-run allow`.
func (d Denial) OfEntry(p Pattern) *Denial { return d.withWhat("allow %q", p) }

// OfHostServer rewords the denial for a loopback port on which only the host listens.
func (d Denial) OfHostServer() *Denial {
	d.Rule = "nothing in the run listens on that port, and the host's server on it is closed to the run"
	return &d
}

// DenyPageOfTool refuses to open the browser for one of the model's commands.
func DenyPageOfTool(t Target) *Denial {
	return Denial{Rule: "only the harness itself may open the user's browser", Fix: "Show the user the address."}.OfPage(t)
}

// DenyMoreNames refuses a DNS query of a run that has used up its names.
func DenyMoreNames(limit int) *Denial {
	return &Denial{What: "look up more names", Rule: fmt.Sprintf("a run may use %d different ones", limit), Fix: "Start a new run."}
}

// DenyByProxy reports that the caller's proxy has failed or refused.
func DenyByProxy(t Target, cause error) *Denial {
	return deny(t, cause.Error(), "The user should check HTTPS_PROXY and NO_PROXY outside the run.")
}

// DenyMalformed refuses a request or TLS hello that servers might read in different ways.
func DenyMalformed(t Target, cause error) *Denial {
	return deny(t, cause.Error()+", so its host cannot be checked", "Send a well-formed request.")
}

// DenyUnverified refuses a credential's host whose certificate is not valid.
func DenyUnverified(t Target, cause error) *Denial {
	return deny(t, "a secret goes only to a verified server, and "+cause.Error(),
		"For a private authority, the user launches with SSL_CERT_FILE naming its certificate.")
}

// DenyHandshake explains why a client or server that works outside fails at a credential's host.
func DenyHandshake(t Target, cause error) *Denial {
	return deny(t, fmt.Sprintf("ack-run terminates TLS for a host under credentials, with HTTP/1.1 and the run's own certificate authority, and the handshake failed with %.200q", cause),
		"For gRPC, a client certificate or a program with its own list of authorities, the user takes this host or port out of credentials, and passes the real value with --allow-env.")
}

// DenyUnencrypted refuses to put a credential into a request that is sent without TLS.
func DenyUnencrypted(t Target, credential string) *Denial {
	return &Denial{
		What: fmt.Sprintf("send %s to %q", credential, t), Rule: "the connection is not encrypted",
		Fix: fmt.Sprintf("Use https, or list %s with its port under credentials.", t),
	}
}

// DenyUnreadableReply refuses a reply that might quote a credential, and cannot be searched for it.
func DenyUnreadableReply(t Target, cause error) *Denial {
	return &Denial{
		What: fmt.Sprintf("pass on a reply from %q", t), Rule: cause.Error() + ", so a credential in it could not be hidden",
		Fix: "Send the request without the credential, or have the user pass the real value with --allow-env in place of credentials.",
	}
}
