package masking

import (
	"crypto/sha256"
	"maps"
	"path"
	"strconv"
	"strings"

	"ack-run/policy"
	"ack-run/policy/mask"
)

// version is one state of a file: what the host has, and what the run sees.
type version struct {
	content, view string
	secrets       []mask.Secret
}

// knowledge is the values of one file that need no masking, because the run can read them elsewhere or wrote them
// itself.
type knowledge struct {
	public  mask.Known // from its template and its committed version; nil until they are needed
	written mask.Known // from what the run last saved there

	hadSecrets bool              // at some time in this run
	tracked    [sha256.Size]byte // of the path and content with which git was last found to track it
}

// maxKnown bounds the files whose knowledge is kept. For one that is forgotten, more is masked.
const maxKnown = 4096

func (m *Masker) knowledgeOf(file string) *knowledge {
	if m.known[file] == nil {
		if len(m.known) >= maxKnown {
			maps.DeleteFunc(m.known, func(_ string, k *knowledge) bool { return !k.hadSecrets })
		}
		m.known[file] = &knowledge{}
	}
	return m.known[file]
}

func (m *Masker) hadSecrets(file string) bool {
	return m.known[file] != nil && m.known[file].hadSecrets
}

// noteWritten records the text that the run has put in a file.
func (m *Masker) noteWritten(file string, v version) {
	written := mask.Known{}
	written.Add(m.formatOf(file), v.view)
	written.Remove(v.secrets) // or a list of guesses could unmask one
	m.knowledgeOf(file).written = written
	m.clean.Remove(file)
	if taken, found := m.taken[file]; found && holdsAll(v.secrets, taken.secrets) {
		taken.cameBack = true
		m.taken[file] = taken
	}
}

func (m *Masker) formatOf(file string) mask.Format {
	if m.masks.IsGitConfig(file) {
		return mask.Settings
	}
	return mask.FormatOf(file)
}

// describe says how the policy masks a file.
func (m *Masker) describe(file string, layer policy.MaskLayer) mask.File {
	return mask.File{Path: file, Format: m.formatOf(file), Treat: func(name string) mask.Treatment {
		switch {
		case m.masks.Releases(layer, name):
			return mask.Released
		case m.masks.Swaps(layer, name):
			return mask.Swapped
		case m.masks.Withholds(name):
			return mask.Withheld
		}
		return mask.Judged
	}}
}

// Hides reports whether the policy would mask a part of this content at this path.
func (m *Masker) Hides(file string, content []byte) bool {
	layer := m.masks.Layer(file)
	return layer != policy.NotMasked && mask.HasSecrets(m.describe(file, layer), string(content))
}

// render masks a file's content. It turns to the template and to git only if there is something to hide.
func (m *Masker) render(file, content string) (version, error) {
	plain := version{content: content, view: content}
	layer := m.masks.Layer(file)
	if clean, ok := m.clean.Get(file); layer == policy.NotMasked || ok && clean == content {
		return plain, nil
	}
	described := m.describe(file, layer)
	if mask.HasSecrets(described, content) {
		described.Known = m.knownValues(described)
		if mask.HasSecrets(described, content) && (len(content) > mask.MaxSize || !m.isTracked(file) || !m.History.IsCommitted(file, []byte(content))) {
			return m.mask(described, layer, content)
		}
	}
	m.clean.Add(file, content)
	return plain, nil
}

// isTracked reports whether a file could be in a repository that the run can read.
func (m *Masker) isTracked(file string) bool {
	return policy.Within(file, m.Workspace) && !m.masks.IsGitConfig(file)
}

func (m *Masker) mask(file mask.File, layer policy.MaskLayer, content string) (version, error) {
	view, secrets, err := m.vaults[layer].Mask(file, content)
	if err != nil {
		return version{}, err
	}
	for _, secret := range secrets {
		m.placeholdersLock.Lock()
		m.placeholders[secret.Value] = secret.Placeholder
		m.placeholdersLock.Unlock()
		if m.masks.Swaps(layer, secret.Name) {
			m.AddCredential(secret.Name, secret.Placeholder, secret.Value)
		} else if layer == policy.MaskedByPersona {
			m.Masked(secret.Name)
		}
	}
	m.knowledgeOf(file.Path).hadSecrets = true
	if !m.told {
		m.told = true
		m.Tell(m.masks.Notice(file.Path, layer))
	}
	return version{content, view, secrets}, nil
}

// Hide masks a message for the model that may quote a part of a real file.
func (m *Masker) Hide(message string) string {
	m.placeholdersLock.Lock()
	defer m.placeholdersLock.Unlock()
	for value, placeholder := range m.placeholders {
		if len(value) >= 6 {
			message = strings.NewReplacer(value, placeholder, strings.Trim(strconv.Quote(value), `"`), placeholder).Replace(message)
		}
	}
	return message
}

// knownValues reads a file's template only once, so that a run cannot try one guess after another there.
func (m *Masker) knownValues(file mask.File) mask.Known {
	k := m.knowledgeOf(file.Path)
	if k.public == nil {
		k.public = mask.Known{}
		if m.isTracked(file.Path) {
			k.public.Add(file.Format, string(m.History.AtHead(file.Path)))
		}
		if file.Format == mask.Env {
			for _, text := range m.templatesOf(file.Path) {
				k.public.AddTemplate(text)
			}
		}
	}
	known := maps.Clone(k.public)
	maps.Copy(known, k.written)
	return known
}

func (m *Masker) templatesOf(file string) (texts []string) {
	for _, name := range mask.Templates(path.Base(file)) {
		template := path.Join(path.Dir(file), name)
		if m.masks.Layer(template) != policy.NotMasked || m.isDenied(template) {
			continue
		}
		if text, err := m.read(template); err == nil {
			texts = append(texts, text)
		}
	}
	return texts
}

// unmask turns the text that a run wants in a file into the version to save. current is what the file holds now.
func (m *Masker) unmask(file string, current []mask.Secret, edited string) (version, error) {
	layer := m.masks.Layer(file)
	edit, err := m.vaults[layer].Unmask(m.describe(file, layer), current, edited)
	if err != nil {
		return version{}, m.masks.RefuseEdit(file, err)
	}
	for _, name := range edit.Copied {
		m.Tell(policy.CopiedPlaceholder(file, name))
	}
	return version{edit.Text, edited, edit.Secrets}, nil
}
