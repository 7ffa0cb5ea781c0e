name: claude_superpowers
harness: claude
recipes: [superpowers]
instructions: identity.md
