name: claude_superpowers
extends: dev
harness: claude
recipes: [superpowers]
instructions: identity.md
