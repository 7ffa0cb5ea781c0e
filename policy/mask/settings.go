package mask

import (
	"slices"
	"strings"
)

// maxSection bounds the part that a section adds to the name of each of its keys.
const maxSection = 256

// settingsLine parses one line of .npmrc, .pypirc, pip.conf, a git config and their like.
func (p *parser) settingsLine(line span) {
	text := line.in(p.text)
	commented := text[0] == '#' || text[0] == ';'
	if text[0] == '[' {
		p.section = strings.ReplaceAll(strings.ReplaceAll(strings.Trim(text, "[]"), `"`, ""), " ", ".")
		if strings.Contains(p.section, "@") || len(p.section) > maxSection { // names are shown to the model, and this one may hold a login
			p.section = ""
		}
		p.addWithURLs(field{span: line, kind: settingValue})
		return
	}
	inner := p.trim(span{line.end - len(strings.TrimLeft(text, "#;")), line.end})
	key, rest, ok := splitSetting(inner.in(p.text))
	if !ok { // a comment, the next line of a long value, or a switch without a value
		p.addWithURLs(field{span: line, kind: comment})
		return
	}
	f := field{span: p.trim(span{line.end - len(rest), line.end}), kind: settingValue, name: key, commented: commented}
	if p.section != "" {
		f.name = p.section + "." + key
	}
	p.addWithURLs(p.unquoted(f))
}

// splitSetting takes key=value, key: value and Yarn's key "value". One of npm's keys may hold a colon.
func splitSetting(line string) (key, rest string, ok bool) {
	line = strings.TrimPrefix(line, "export ")
	at := strings.IndexAny(line, "= \t")
	if at < 0 {
		at = len(line)
	}
	key, rest = line[:at], strings.TrimLeft(line[at:], " \t")
	switch {
	case strings.HasPrefix(rest, "="):
		rest = rest[1:]
	case strings.HasSuffix(key, ":"):
		key = key[:len(key)-1]
	case !strings.HasPrefix(rest, `"`):
		return "", "", false
	}
	key = strings.Trim(key, `"`)
	return key, rest, consistsOf(key, alnum+"_.-@/:[]${}") && !strings.Contains(key, "://") && !looksRandom(lastPart(key))
}

// lastPart is a setting's own name, without its section or registry.
func lastPart(name string) string { return name[strings.LastIndexAny(name, ".:/")+1:] }

// addWithURLs makes each URL that holds a login a field of its own, named for its host. So renaming a
// git remote keeps its token, while pointing it at another host does not send the token there.
func (p *parser) addWithURLs(f field) {
	text, start := f.in(p.text), f.start
	continues := strings.HasSuffix(strings.TrimRight(p.text[:f.start], " \t\r\n"), `\`)
	if isSecretSetting(f.name) || f.name != "" && !namesAddress(f.name) || continues {
		p.add(f)
		return
	}
	for _, word := range wordsOf(text) {
		if url, ok := splitURL(word.in(text)); ok && url.login.start < url.login.end {
			before := f
			before.end, before.quote = start+word.start, 0
			p.add(before)
			p.add(field{span: word.shifted(start), kind: settingValue, name: url.host.in(word.in(text)), commented: f.commented})
			f.start, f.quote = start+word.end, 0
		}
	}
	p.add(f)
}

// namesAddress keeps a login from being moved to a setting such as user.name, which git copies into commits.
func namesAddress(name string) bool {
	name = strings.ToLower(lastPart(name))
	return slices.ContainsFunc([]string{"url", "registry", "repository", "server", "proxy", "insteadof", "links"},
		func(end string) bool { return strings.HasSuffix(name, end) })
}

// wordsOf splits text at white space and quotation marks.
func wordsOf(text string) []span {
	var words []span
	for at := 0; at < len(text); at++ {
		length := strings.IndexAny(text[at:], " \t\r\n\"'`")
		if length < 0 {
			length = len(text) - at
		}
		if length > 0 {
			words = append(words, span{at, at + length})
		}
		at += length
	}
	return words
}

// netrc parses a list of words that ignores line ends. A password is named for its machine.
func (p *parser) netrc() {
	machine, keyword := "", ""
	p.eachLine(func(line span) {
		for line.start < line.end {
			if p.text[line.start] == '#' && keyword == "" {
				p.add(field{span: line, kind: comment})
				return
			}
			word := p.netrcWord(line)
			text := word.in(p.text)
			switch {
			case keyword == "machine":
				machine, keyword = text, ""
			case keyword == "login":
				p.add(field{span: word, kind: comment, name: machine}) // some hosts take the token as the login
				keyword = ""
			case keyword != "":
				p.add(p.unquoted(field{span: word, kind: password, name: machine}))
				keyword = ""
			case text == "default":
				machine = text
			case text == "machine" || text == "login" || text == "password" || text == "account":
				keyword = text
			default:
				p.add(field{span: word, kind: password})
			}
			line = p.trim(span{word.end, line.end})
		}
	})
}

// netrcWord ends only at white space, even after a quotation mark: two placeholders that touched would be read as one word.
func (p *parser) netrcWord(line span) span {
	from := line.start
	if p.text[from] == '"' {
		if from = p.closingQuote(line.start, line.end); from < 0 {
			return line
		}
	}
	if n := strings.IndexAny(p.text[from:line.end], " \t"); n >= 0 {
		line.end = from + n
	}
	return line
}
