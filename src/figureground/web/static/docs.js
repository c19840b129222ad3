// Renders the OpenAPI document as HTML.

import { $, createElement } from "./dom.js";

const api = await (await fetch("openapi.json")).json();
const insertBaseUrl = (example) => example.replace("URL/", new URL(".", location).href);

function createDefinitionList(title, rows) {
  const terms = rows.flatMap(([term, text]) => [createElement("dt", {}, term), createElement("dd", {}, text)]);
  return rows.length ? [createElement("h3", {}, title), createElement("dl", {}, ...terms)] : [];
}

function describeField(field) {
  const choices = field.enum && `One of ${field.enum.join(", ")}.`;
  const defaultText = field.default != null && `Default ${JSON.stringify(field.default)}.`;
  return [field.description, choices, defaultText].filter(Boolean).join(" ");
}

// A schema's fields are listed at its first use. Later ones name that route.
const firstUses = new Map();

function describeBody(title, route, content = {}) {
  const schema = Object.values(content)[0]?.schema;
  const reference = (schema?.items ?? schema)?.$ref;
  if (!reference) return [];
  const heading = schema.items ? `${title}: a list of` : title;
  if (firstUses.has(reference)) return [createElement("h3", {}, heading), createElement("p", {}, `The same fields as in ${firstUses.get(reference)}.`)];
  firstUses.set(reference, route);
  const { properties } = api.components.schemas[reference.split("/").at(-1)];
  return createDefinitionList(heading, Object.entries(properties).map(([name, field]) => [name, describeField(field)]));
}

$("token-example").textContent = insertBaseUrl($("token-example").textContent);
for (const [path, operations] of Object.entries(api.paths)) {
  for (const [method, operation] of Object.entries(operations)) {
    const { description, parameters = [], requestBody, responses } = operation;
    const route = `${method.toUpperCase()} ${path}`;
    const queryParameters = parameters.filter((parameter) => parameter.in === "query");
    const section = createElement(
      "section",
      { className: "card" },
      createElement("h2", {}, route),
      createElement("p", {}, description),
      createElement("pre", {}, insertBaseUrl(operation["x-example"])),
      ...createDefinitionList("Query parameters", queryParameters.map(({ name, schema }) => [name, describeField(schema)])),
      ...describeBody(requestBody?.content["application/json"] ? "JSON fields" : "Multipart fields", route, requestBody?.content),
      ...describeBody("Response", route, Object.values(responses)[0].content),
      ...createDefinitionList("Status codes", Object.entries(responses).map(([code, response]) => [code, response.description])),
    );
    $("reference").append(section);
  }
}
