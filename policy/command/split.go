package command

import (
	"errors"
	"fmt"
	"strings"
)

// Split cuts one simple command into words by the shell's rules for quotes and backslashes.
// It expands nothing, and refuses pipes, lists and redirections, which no single program sees.
func Split(text string) ([]string, error) {
	var words []string
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && i+1 < len(text) && (quote == 0 || quote == '"' && strings.IndexByte("\"\\$`", text[i+1]) >= 0):
			i++
			word, inWord = append(word, text[i]), true
		case quote != 0:
			word = append(word, c)
		case c == '\'' || c == '"':
			quote, inWord = c, true
		case strings.IndexByte("|&;<>", c) >= 0:
			return nil, fmt.Errorf("%q belongs to the shell, and each program is judged by itself; name one command, or quote it", string(c))
		case strings.IndexByte(" \t\r\n", c) < 0:
			word, inWord = append(word, c), true
		case inWord:
			words, word, inWord = append(words, string(word)), word[:0], false
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}
