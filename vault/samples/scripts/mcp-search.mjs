// Searches for the words on stdin by MCP, through the recording proxy.
import { spawnSync } from "node:child_process";

const done = spawnSync("darwin", ["rook", "mcp"], { stdio: "inherit" });
if (done.error) console.error(`Cannot run darwin: ${done.error.message}. Put it on PATH.`);
process.exit(done.status ?? 1);
