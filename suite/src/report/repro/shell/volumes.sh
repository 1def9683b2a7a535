# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# ---- The bug: the claim of a member that a scale-down removed does not follow the policy.
# Claims are told apart by UID, since a new one has the same name.

# mounted.list: "GROUP|POD|ORDINAL|OWNER|CLAIM|CLAIM UID" for each member that has run.
note_mounts() {
  rows '
    pod && group != "" && started { for (i = split(claims, list, " "); i > 0; i--) by[list[i]] = group "|" name "|" ordinal "|" owner }
    claim && name in by { print by[name] "|" name "|" uid }' now >>"$work/mounted.list"
}

# note_removed WATCH: adds "CLAIM UID|CLAIM|POD|VERSION" to removed.list for each member that has left for good.
note_removed() {
  rows '
    file == "removed.list" { known[$1] = 1; next }
    file == "mounted.list" {
      member[$6] = $2; of[$6] = $1; number[$6] = $3; named[$6] = $5
      if ($3 < 0 || ($1 in set && set[$1] != $4)) mixed[$1] = 1
      set[$1] = $4; next
    }
    { here[uid] = gone ? "" : group; mounts[uid] = claims; up[uid] = ready; latest = $5 }
    END {
      for (p in here) if (here[p] != "") {
        count[here[p]]++; serving[here[p]] += up[p]
        for (i = split(mounts[p], list, " "); i > 0; i--) used[list[i]] = 1
      }
      for (c in member) {
        g = of[c]; left = g in mixed ? count[g] + 0 == want[g] && serving[g] + 0 == want[g] : number[c] + 0 >= want[g]
        if (want[g] < most[g] && left && !(named[c] in used) && !(c in known)) print c "|" named[c] "|" member[c] "|" latest
      }
    }' removed.list mounted.list "$1" >"$work/newly-removed"
  cat "$work/newly-removed" >>"$work/removed.list"
}

check_volumes() {
  [ "$settled" = 1 ] || return 0
  local found
  note_mounts
  note_removed pods.before
  found=$(rows '
    file == "removed.list" { named[$1] = $2; member[$1] = $3; left[$1] = $4 + 0; next }
    file == "now" { if (uid in named) { live[uid] = 1; kept[uid] = !terminating }; next }
    claim { if (gone) ended[uid] = version; next }
    policy != "retain" && group != "" && started {
      for (c in named) if (version > left[c] && index(" " claims " ", " " named[c] " ") && (c in live || version < ended[c] + 0)) {
        print "the re-created pod " name " mounted the stale claim " named[c] " (UID " c "), a PVC that must not be reused after a scale-down"
        exit
      }
    }
    END {
      if (policy == "retain" && since !~ /opaque/) for (c in named) if (!kept[c])
        print "claim " named[c] " of the removed member " member[c] " was deleted, though volumes are to be retained"
    }' policy="$volume_policy" since="$since_settled" removed.list now persistentvolumeclaims.log pods.before)
  [ -z "$found" ] || bug "$found"
}

compare_claims() {
  rows '
    file == "removed.list" { removed[$1] = 1; next }
    policy == "delete" && uid in removed { print "volumes: claim " name " of a removed member was never deleted" }
  ' policy="$volume_policy" removed.list now
}
