"""Executing a workflow as a self-hosted runner would: each job in a fresh folder, with its own
`run` steps as they are written. The three actions that Darwin's workflows use are stood in for.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.repositories import Clone

EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")


class WorkflowRun:
    def __init__(self, github, run_id, path, workflow, ref, inputs):
        self.github, self.id, self.path, self.workflow = github, run_id, path, workflow
        self.ref, self.sha, self.inputs = ref, github.bare.git("rev-parse", ref), inputs
        self.name = self._filled(workflow["run-name"], {"inputs": inputs})
        self.folder = github.folder / "runs" / str(run_id)
        self.listed, self.conclusion = True, None
        self.results, self.logs, self.environments = {}, {}, {}

    def artifact(self, name):
        return self.folder / "artifacts" / name

    def execute(self, wait, *, until=None):
        """Run the jobs that are left, stopping before `until`. `wait` waits for a process."""
        for name, job in self.workflow["jobs"].items():
            if name == until or self.conclusion:
                return
            if name not in self.results:
                self.results[name] = self._job(name, job, wait)
        failed = any(job["result"] == "failure" for job in self.results.values())
        self.conclusion = "failure" if failed else "success"

    def _job(self, name, job, wait):
        needs = [job["needs"]] if isinstance(job.get("needs"), str) else job.get("needs", [])
        machine = self.folder / name
        context = {
            "inputs": self.inputs,
            "secrets": self.github.secrets,
            "vars": self.github.variables,
            "runner": {"temp": str(machine / "temp"), "environment": "self-hosted"},
            "needs": {need: self.results[need] for need in needs},
            "steps": {},
        }
        if not self._is_due(
            job, context, all(self.results[n]["result"] == "success" for n in needs)
        ):
            return {"result": "skipped", "outputs": {}}
        for folder in ("temp", "workspace"):
            (machine / folder).mkdir(parents=True)
        passing = True
        for step in job["steps"]:
            if self._is_due(step, context, passing):
                done = self._step(step, context, machine, wait)
                passing &= done or step.get("continue-on-error") == "true"
        outputs = self._all_filled(job.get("outputs", {}), context)
        return {"result": "success" if passing else "failure", "outputs": outputs}

    def _step(self, step, context, machine, wait):
        if "uses" in step:
            action = step["uses"].removeprefix("actions/").partition("@")[0].replace("-", "_")
            return getattr(self, f"_{action}")(machine, self._all_filled(step["with"], context))
        (outputs := machine / "outputs").write_text("")
        environment = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "GITHUB_REPOSITORY": self.github.full_name,
            "GITHUB_RUN_ID": str(self.id),
            "GITHUB_WORKSPACE": str(machine / "workspace"),
            "GITHUB_OUTPUT": str(outputs),
            "RUNNER_TEMP": str(machine / "temp"),
            **self._all_filled(self.workflow["env"] | step.get("env", {}), context),
        }
        self.environments.setdefault(machine.name, {}).update(environment)
        with (machine / "log").open("a") as log:
            process = subprocess.Popen(
                ["bash", "-e", "-c", self._filled(step["run"], context)],
                cwd=machine / "workspace",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            wait(process)
        self.logs[machine.name] = (machine / "log").read_text()
        pairs = (line.split("=", 1) for line in outputs.read_text().splitlines())
        context["steps"][step.get("id")] = {"outputs": dict(pairs)}
        return process.returncode == 0

    def _checkout(self, machine, options):
        clone, depth = Clone(machine / "workspace"), int(options.get("fetch-depth", 1))
        clone.git("init", "--template=")
        wanted = ["--depth=1", self.sha] if depth else ["+refs/heads/*:refs/remotes/origin/*"]
        clone.git("fetch", str(self.github.bare.path), *wanted)
        if folder := options.get("sparse-checkout"):
            clone.git("sparse-checkout", "set", folder)
        clone.git("checkout", "-B", self.ref, self.sha)
        return True

    def _upload_artifact(self, machine, options):
        if Path(options["path"]).exists():
            shutil.copytree(options["path"], self.artifact(options["name"]))
        return True

    def _download_artifact(self, machine, options):
        artifact = self.artifact(options["name"])
        return artifact.exists() and bool(shutil.copytree(artifact, options["path"]))

    def _is_due(self, part, context, passing):
        condition = EXPRESSION.fullmatch(part.get("if", "${{ 'always' }}"))[1]
        return (passing or "cancelled()" in condition) and self._value(condition, context)

    def _all_filled(self, texts, context):
        return {name: self._filled(text, context) for name, text in texts.items()}

    def _filled(self, text, context):
        return EXPRESSION.sub(lambda found: self._value(found[1], context), text)

    def _value(self, expression, context):
        """As much of GitHub's language as the workflows use. Anything else is an error."""
        expression = expression.strip()
        if "&&" in expression:
            return all(self._value(part, context) for part in expression.split("&&"))
        if compared := re.fullmatch(r"(.+) ([=!])= (.+)", expression):
            equal = self._value(compared[1], context) == self._value(compared[3], context)
            return equal == (compared[2] == "=")
        if expression == "!cancelled()":
            return self.conclusion != "cancelled"
        if expression.startswith("'"):
            return expression.strip("'")
        first, *keys = expression.split(".")
        value = context[first]
        for key in keys:
            value = value.get(key, {})
        return value or ""
