// Asks the question on stdin about the file that KV_ATTACHMENT names.
import { spawnSync } from "node:child_process";

const done = spawnSync("darwin", ["rook", "attachment"], { stdio: "inherit" });
if (done.error) console.error(`Cannot run darwin: ${done.error.message}. Put it on PATH.`);
process.exit(done.status ?? 1);
