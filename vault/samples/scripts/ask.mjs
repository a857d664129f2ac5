// Asks the vault at KV_URL the question on stdin.
import { spawnSync } from "node:child_process";

const done = spawnSync("darwin", ["rook", "ask"], { stdio: "inherit" });
if (done.error) console.error(`Cannot run darwin: ${done.error.message}. Put it on PATH.`);
process.exit(done.status ?? 1);
