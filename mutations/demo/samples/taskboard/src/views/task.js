import { assignee } from "../cards.js";
import { element, html } from "../dom.js";
import { findProject, findTask, ME, setStatus, STATUSES } from "../store.js";
import { track } from "../telemetry.js";

export default {
  render(id) {
    const task = findTask(id);
    if (!task) return null;
    const project = findProject(task.projectId);
    return html`
      <div class="sheet">
        <div class="row"><span class="key">${project.key}-${task.id}</span>${assignee(task.assignee)}</div>
        <h1>${task.title}</h1>
        <p class="quiet">In <a href="/projects/${project.id}">${project.name}</a></p>
        <label for="task-status">Status</label>
        <select id="task-status" data-darwin-id="task-status">
          ${STATUSES.map((status) => html`<option>${status}</option>`)}
        </select>
      </div>`;
  },

  mount({ id }) {
    const task = findTask(id);
    const status = element("task-status");
    status.value = task.status;
    status.addEventListener("change", () => setStatus(task, status.value));
    if (task.assignee === ME) track("assigned_task_opened");
  },
};
