// Chooses among the views of tenants.
//
//   #tenants?filter=TEXT   all of them, for root; a tenant gets its own
//   #tenants?name=NAME     one
//   #tenants?do=new        the form that adds one
import {encode} from "../../lib/bytes.js";
import {html} from "../../lib/preact.js";
import {TenantList} from "./list.js";
import {NewTenant} from "./new.js";
import {Tenant} from "./tenant.js";

export function Tenants({params, rights}) {
  const name = rights.root ? params.name : encode(rights.user);
  if (name) return html`<${Tenant} key=${name} name=${name} rights=${rights} />`;
  if (params.do === "new" && rights.admin) return html`<${NewTenant} />`;
  return html`<${TenantList} filter=${params.filter} rights=${rights} />`;
}
