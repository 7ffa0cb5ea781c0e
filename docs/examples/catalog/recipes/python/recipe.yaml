name: python
description: Conventions for Python files
rules:
  - rules/python-style.md
env:
  PYTHONDONTWRITEBYTECODE: 1
