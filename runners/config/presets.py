"""The commands of the coding tools that need no configuration. docs/extending.md lists the variables."""

# The container is the sandbox, so Claude Code asks for no permission. It takes no settings, hooks or instructions from
# the workspace, which it can write. It waits for the bridge as long as it takes, since checks can be slow.
_CLAUDE_CODE = """
export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS=1
export CLAUDE_CODE_DISABLE_AUTO_MEMORY=1 CLAUDE_CODE_DISABLE_CLAUDE_MDS=1 CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS=1
export CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1 CLAUDE_CODE_ATTRIBUTION_HEADER=0 ENABLE_TOOL_SEARCH=false
export MCP_TOOL_TIMEOUT=86400000 CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT=86400000 BASH_MAX_TIMEOUT_MS=$AVAL_COMMAND_MS
exec claude --print --permission-mode bypassPermissions --no-session-persistence --setting-sources '' \\
  --tools Bash,Read,Edit,Write,Glob,Grep --strict-mcp-config --mcp-config "$AVAL_MCP_CONFIG" \\
  --append-system-prompt "$AVAL_INSTRUCTIONS"
"""
CLAUDE_CODE = ["bash", "-c", _CLAUDE_CODE]
