// Puts a sample or twin store back as it began. DARWIN_TOKEN must be an admin's.
import { spawnSync } from "node:child_process";

const done = spawnSync("darwin", ["rook", "reset"], { stdio: "inherit" });
if (done.error) console.error(`Cannot run darwin: ${done.error.message}. Put it on PATH.`);
process.exit(done.status ?? 1);
