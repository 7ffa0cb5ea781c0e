name: backend
description: The pairing stack, for a Python service, with a policy
extends: claude_superpowers
recipes: [python]
permissions: yolo
policy:
  paths:
    deny: [".env*", "!.env.example"]
  commands:
    deny: [git push --force]
