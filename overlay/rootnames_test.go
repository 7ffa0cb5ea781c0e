package overlay

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestMisnamedRootFiles(t *testing.T) {
	for misnamed, names := range map[bool][]string{
		true: {
			"policy.jsonc", "Policy.json", "policy.json.txt", "policy.yaml", "policy", "config.json", "policies.d/a.json", "conf.d/a.json",
			"policy.d/a.jsonc", "policy.d/10-paths", "policy.d/team/a.json", "habit/a.md", "habits/a.md.txt", "habits/a",
			"policy.d/team-v1.2.yaml", "policy.d/10.50-team.jsonc", "policy.d/license-keys.yaml",
		},
		false: {
			"policy.json", "policy.d/10-a.JSON", "habits/a.md", "habits/check.sh", "habits/checks/a", "agents/a.env", "company.pem", "README.md", "policy.d/README",
			"policy.json~", ".policy.json.swp", "policy.json.bak", "policy.json.2026-01-01", "policy.json.dpkg-old", "policy.d/a.json.disabled",
			"policy.20260101.json", "policy.json.1", "policy.d/LICENSE.txt",
		},
	} {
		for _, name := range names {
			dir := t.TempDir()
			path := filepath.Join(dir, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644)); err != nil {
				t.Fatal(err)
			}
			if err := checkRootNames(dir); (err != nil) != misnamed {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}
