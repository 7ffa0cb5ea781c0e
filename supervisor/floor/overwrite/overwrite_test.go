package overwrite

import (
	"math/rand/v2"
	"strings"
	"testing"
)

const source = "package main\n\nimport \"fmt\"\n\nfunc main() {\n\tfmt.Println(\"hello\")\n}\n"

const unsaved = "a version that was not saved"

func sample(text string) Sample {
	if text == unsaved {
		return Sample{Size: 100, Missing: true}
	}
	return Read(strings.NewReader(text), int64(len(text)))
}

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestClassify(t *testing.T) {
	database := "SQLite format 3\x00"
	for name, test := range map[string]struct {
		before, after string
		want          Kind
	}{
		"untouched":          {source, source, Unchanged},
		"appended to":        {"a", "a" + source, Edited},
		"filled":             {"", noise(1, 4096), Edited},
		"one line changed":   {source, strings.Replace(source, "hello", "bye", 1), Edited},
		"other line ends":    {source, strings.ReplaceAll(source, "\n", "\r\n"), Edited},
		"a database in use":  {database + noise(1, 4096), database + noise(2, 4096), Edited},
		"other text":         {source, "# A title\n\nAnd a paragraph that says something else.\n", Rewritten},
		"text in Chinese":    {source, "这个文件的内容已经完全改写，不再包含原来的任何一行。它仍然是一段正常的文字，而不是随机的数据。\n", Rewritten},
		"compressed anew":    {"\x1f\x8b\x08" + noise(1, 4096), "\x1f\x8b\x08" + noise(2, 4096), Rewritten},
		"cut short":          {strings.Repeat(source, 10_000), strings.Repeat(source, 1000), Rewritten},
		"truncated":          {source, "", Wiped},
		"an empty line":      {source, "\n", Wiped},
		"zeros":              {source, strings.Repeat("\x00", len(source)), Wiped},
		"shredded":           {source, noise(1, 4096), Wiped},
		"shredded, and tiny": {source, noise(1, len(source)), Wiped},
		"a word, shredded":   {"work 7\n", "M\x04\xf5\xed\x157\xed", Wiped},
		"another word":       {"work 7\n", "größe", Rewritten},
		"a binary counter":   {"\x01\x00\x00\x00", "\xff\x01\x00\x00", Rewritten},
		"an image, shredded": {"\x89PNG" + noise(1, 1<<20), noise(2, 1<<20), Wiped},
	} {
		if got := Classify(sample(test.before), sample(test.after)); got != test.want {
			t.Errorf("%s: got kind %d, want %d", name, got, test.want)
		}
	}
}

func TestNoiseOfAnySizeWipesAText(t *testing.T) {
	text := strings.Repeat(source, 10)
	for size := 16; size <= 300; size++ {
		for seed := range byte(255) {
			if got := Classify(sample(text[:size]), sample(noise(seed, size))); got != Wiped {
				t.Fatalf("%d bytes of seed %d: got kind %d", size, seed, got)
			}
		}
	}
}

func TestLastGood(t *testing.T) {
	edited, other := source+"// more\n", "something else, of about the same size as before"
	for name, test := range map[string]struct {
		versions []string
		least    Kind
		want     int
	}{
		"an edit stays":               {[]string{source, edited}, Rewritten, 1},
		"a rewrite stays":             {[]string{source, other}, Wiped, 1},
		"or goes":                     {[]string{source, other}, Rewritten, 0},
		"the edit before a wipe":      {[]string{source, edited, ""}, Wiped, 1},
		"the rewrite before a wipe":   {[]string{source, other, ""}, Rewritten, 1},
		"a wipe with no copy":         {[]string{source, unsaved, ""}, Wiped, 1},
		"an edit with no copy":        {[]string{unsaved, other}, Rewritten, 1},
		"a saved archive":             {[]string{unsaved, noise(1, 4096), ""}, Wiped, 1},
		"several wipes":               {[]string{source, noise(1, 4096), noise(2, 4096), "", ""}, Wiped, 0},
		"a wipe that was filled anew": {[]string{source, "", other}, Wiped, 2},
	} {
		var versions []Sample
		for _, text := range test.versions {
			versions = append(versions, sample(text))
		}
		if got := LastGood(versions, test.least); got != test.want {
			t.Errorf("%s: got version %d, want %d", name, got, test.want)
		}
	}
}
