import { projectCard } from "../cards.js";
import { html } from "../dom.js";
import { ME, projects, STATUSES, tasks } from "../store.js";

const figure = (status) => html`
  <div class="figure">
    <b>${tasks.filter((task) => task.status === status).length}</b>
    <span class="quiet">${status}</span>
  </div>`;

export default {
  render: () => html`
    <div class="heading">
      <div>
        <h1>Overview</h1>
        <p class="quiet">You are the team's ${ME}. Start a project, hand out a task, or find yours on the board.</p>
      </div>
    </div>
    <div class="figures">${STATUSES.map(figure)}</div>
    <h2>Projects</h2>
    <div class="grid">${projects.map(projectCard)}</div>`,
};
