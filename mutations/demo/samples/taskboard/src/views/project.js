import { taskCard } from "../cards.js";
import { html } from "../dom.js";
import { findProject, tasksOf } from "../store.js";

export default {
  render(id) {
    const project = findProject(id);
    if (!project) return null;
    const cards = tasksOf(project).map(taskCard);
    return html`
      <div class="heading">
        <div>
          <h1>${project.name}</h1>
          <p class="quiet"><span class="key">${project.key}</span> ${project.about}</p>
        </div>
      </div>
      <div class="grid">
        ${cards.length ? cards : html`<p class="quiet">No tasks yet. Press New task to add one.</p>`}
      </div>`;
  },
};
