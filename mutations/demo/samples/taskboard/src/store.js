// Projects and tasks, kept in this browser.
const KEY = "taskboard";

export const ME = "Designer";
export const ROLES = [ME, "Engineer", "Product manager", "Researcher", "Writer"];
export const STATUSES = ["To do", "In progress", "Done"];

const STARTER = {
  projects: [
    { id: 1, key: "WEB", name: "Website refresh", about: "A faster, clearer public site." },
    { id: 2, key: "APP", name: "Mobile app", about: "The first release for phones." },
    { id: 3, key: "ONB", name: "Onboarding", about: "From sign-up to a first project." },
  ],
  tasks: [
    [1, "Write the pricing page", "Writer", "To do"],
    [2, "Cache projects for offline use", "Engineer", "To do"],
    [3, "Interview five new teams", "Researcher", "To do"],
    [2, "Draw the empty states", ME, "To do"],
    [1, "Compress the hero images", "Engineer", "In progress"],
    [3, "Decide the trial length", "Product manager", "In progress"],
    [1, "Review colour contrast", ME, "In progress"],
    [2, "Set up crash reports", "Engineer", "Done"],
    [3, "Draft the welcome email", "Writer", "Done"],
  ].map(([projectId, title, assignee, status], index) => ({
    id: index + 1, projectId, title, assignee, status,
  })),
};

function load() {
  try {
    return JSON.parse(localStorage.getItem(KEY)) ?? STARTER;
  } catch {
    return STARTER;
  }
}

function save() {
  try {
    localStorage.setItem(KEY, JSON.stringify({ projects, tasks }));
  } catch {
    // Without storage, changes last until the page is closed.
  }
}

function add(list, fields) {
  const item = { id: list.length + 1, ...fields };
  list.push(item);
  save();
  return item;
}

export const { projects, tasks } = load();
export const findProject = (id) => projects.find((project) => project.id === id);
export const findTask = (id) => tasks.find((task) => task.id === id);
export const tasksOf = (project) => tasks.filter((task) => task.projectId === project.id);
export const addProject = (fields) => add(projects, fields);
export const addTask = (fields) => add(tasks, { status: STATUSES[0], ...fields });

export function setStatus(task, status) {
  task.status = status;
  save();
}
