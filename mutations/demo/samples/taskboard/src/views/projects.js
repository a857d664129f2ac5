import { projectCard } from "../cards.js";
import { html } from "../dom.js";
import { projects } from "../store.js";

export default {
  render: () => html`
    <div class="heading">
      <h1>Projects</h1>
      <a class="button" href="/projects/new" data-darwin-id="new-project">New project</a>
    </div>
    <div class="grid">${projects.map(projectCard)}</div>`,
};
