#include "cli/guard_flags.h"

guard_option_table guard_flags_options(guard_flags *flags) {
    return (guard_option_table){{
        {"allow-origin", "ORIGIN",
         "let in web pages from here, as http://localhost:3000; may be repeated",
         .texts = &flags->origins},
        {"allow-host", "NAME", "another name by which clients reach loopback; may be repeated",
         .texts = &flags->hosts},
        {0},
    }};
}

exit_status guard_flags_rules(const guard_flags *flags, guard_rules *out) {
    *out = (guard_rules){.origins = flags->origins.items,
                         .origin_count = flags->origins.count,
                         .hosts = flags->hosts.items,
                         .host_count = flags->hosts.count};
    sb_error error;
    return guard_check_rules(out, &error) == SB_OK ? EXIT_OK : report_error(&error);
}
