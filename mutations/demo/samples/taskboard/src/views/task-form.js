import { element, html } from "../dom.js";
import { addTask, projects, ROLES } from "../store.js";
import { endTask, startTask } from "../telemetry.js";

const TASK = "create-assigned-task";

export default {
  render: () => html`
    <form class="sheet" id="task-form">
      <h1>New task</h1>
      <label for="task-title">Title</label>
      <input id="task-title" name="title" required maxlength="80" autocomplete="off"
        data-darwin-id="task-title">
      <label for="task-project">Project</label>
      <select id="task-project" name="project" data-darwin-id="task-project">
        ${projects.map((project) => html`<option value="${project.id}">${project.name}</option>`)}
      </select>
      <div class="row">
        <label for="task-assignee">Assignee</label>
        <button type="button" class="link" data-darwin-id="assign-to-me">Assign to me</button>
      </div>
      <select id="task-assignee" name="assignee" data-darwin-id="task-assignee">
        <option value="">Unassigned</option>
        ${ROLES.map((role) => html`<option>${role}</option>`)}
      </select>
      <div class="actions">
        <button class="button primary" data-darwin-id="task-save">Create task</button>
        <a class="button" href="/" data-darwin-id="task-cancel">Cancel</a>
      </div>
    </form>`,

  mount({ go }) {
    const form = element("task-form");
    let outcome = "abandoned";
    startTask(TASK);

    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const { title, project, assignee } = Object.fromEntries(new FormData(form));
      addTask({ title, assignee, projectId: Number(project) });
      outcome = assignee ? "success" : "failed";
      go(`/projects/${project}`);
    });

    return () => endTask(TASK, outcome);
  },
};
