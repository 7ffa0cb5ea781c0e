package harness

import (
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Instructions is the brief's text, followed by its rules, for a harness with no rules of its own.
func Instructions(brief Brief) string {
	return paragraphs(brief.Text, joinRules(brief.Rules))
}

func paragraphs(parts ...string) string {
	var text strings.Builder
	for _, part := range parts {
		if strings.TrimSpace(part) == "" {
			continue
		}
		if text.Len() > 0 {
			text.WriteString("\n")
		}
		text.WriteString(strings.TrimRight(part, "\n") + "\n")
	}
	return text.String()
}

func (rule Rule) fileName() string { return strings.TrimSuffix(rule.Name, ".md") + ".md" }

// joinRules makes the rules always apply, and says in words which files each is about.
func joinRules(rules []Rule) string {
	var parts []string
	for _, rule := range rules {
		if strings.TrimSpace(rule.Body) == "" {
			continue
		}
		parts = append(parts, "## Rule: "+rule.fileName())
		if len(rule.Paths) > 0 {
			parts = append(parts, "This rule applies only to files that match `"+strings.Join(rule.Paths, "`, `")+"`.")
		}
		parts = append(parts, strings.TrimSpace(rule.Body))
	}
	return paragraphs(parts...)
}

// WithFrontMatter is the rule as claude reads it. The front matter is written as JSON, which is valid YAML and
// avoids YAML's quoting rules.
func (rule Rule) WithFrontMatter() string {
	if len(rule.Paths) == 0 {
		return rule.Body
	}
	paths, _ := json.Marshal(rule.Paths) // strings always encode
	return "---\npaths: " + string(paths) + "\n---\n" + rule.Body
}

// assets puts files below dir.
func (r *run) assets(dir string, assets []Asset) {
	for _, asset := range assets {
		if !filepath.IsLocal(asset.Path) {
			r.check(fmt.Errorf("the name %q leads out of its folder", asset.Path))
		}
		r.plan.Files = append(r.plan.Files, asset.In(dir))
	}
}

// listSkills serves a harness that has no place for a run's own skills, and returns what the model is to be told.
func (r *run) listSkills() string {
	r.assets(textDir+"/skills", r.brief.Skills)
	list := ""
	for _, asset := range r.brief.Skills {
		if path.Base(asset.Path) == "SKILL.md" {
			about := strings.Fields(parseCommand(path.Dir(asset.Path), string(asset.Data)).description)
			list += fmt.Sprintf("- %s/skills/%s: %s\n", textDir, asset.Path, strings.Join(about, " "))
		}
	}
	return headed("## Skills\n\nBefore a task that one of these files is about, read it and follow it.", list)
}

// listCommands is listSkills for commands.
func (r *run) listCommands() string {
	r.assets(textDir+"/commands", r.brief.Commands)
	list := ""
	for _, asset := range r.brief.Commands {
		if name, ok := strings.CutSuffix(asset.Path, ".md"); ok {
			list += fmt.Sprintf("- %s: %s/commands/%s\n", name, textDir, asset.Path)
		}
	}
	return headed("## Commands\n\nWhen the user asks for one of these by name, read its file and do what it says.", list)
}

func headed(heading, list string) string {
	if list == "" {
		return ""
	}
	return paragraphs(heading, list)
}

func description(skill []byte) string {
	lines := strings.Split(string(skill), "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "description:") })
	if i < 0 {
		return ""
	}
	return strings.TrimRight(strings.TrimPrefix(lines[i], "description"), " \r>|-:")
}

// prompt returns the file that takes the place of the built-in prompt, if the brief asks for that,
// and the text that is added to the prompt.
func (r *run) prompt() (replacement, addition string) {
	if r.brief.ReplacePrompt && strings.TrimSpace(r.brief.Text) != "" {
		return r.file(ownDir+"/prompt.md", r.brief.Text), ""
	}
	return "", r.brief.Text
}
