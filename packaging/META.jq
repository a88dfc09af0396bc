# Turns the crate's entry in `cargo metadata` into PGXN's META.json.
{
  name,
  version,
  abstract: .description,
  maintainer: $maintainer,
  license: (.license | ascii_downcase),
  provides: {(.name): {abstract: .description, file: "\(.name).control", docfile: "README.md", version}},
  prereqs: {runtime: {requires: {
    PostgreSQL: ([.features | keys[] | capture("^pg(?<major>[0-9]+)$").major | tonumber]
                 | ">= \(min).0.0, < \(max + 1).0.0")
  }}},
  tags: ["planner", "partitioning", "partition pruning", "sharding", "performance"],
  "meta-spec": {version: "1.0.0", url: "https://pgxn.org/meta/spec.txt"}
}
