id: knowledge-vault-mcp
name: knowledge-vault-mcp
hooks:
  execute: scripts/mcp-search.mjs
env:
  - variable: DARWIN_TOKEN
    purpose: the token of the person who asks
capabilities:
  multi_turn: false
  calls: true
  usage: false
hook_env: null
concurrency: null
