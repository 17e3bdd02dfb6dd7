#include "cli/commands.h"
#include "cli/help.h"

#include <stdio.h>
#include <string.h>

typedef void option_writer(const char *command, const option *entry);

static void write_options(option_writer *writer, const usage *syntax) {
    option_list options = usage_options(syntax);
    for (const option *entry = options.entries; entry->name; entry++)
        writer(syntax->name, entry);
    writer(syntax->name, &(option){"help", NULL, "describe the command", 'h', .flag = &(bool){0}});
}

static bool takes_path(const option *entry) {
    return entry->value && (strcmp(entry->value, "FILE") == 0 || strcmp(entry->value, "DIR") == 0 ||
                            strcmp(entry->value, "MODEL") == 0);
}

/* Bash: where nothing matches, `complete -o default` offers file names. */

static void write_bash_value(const char *command, const option *entry) {
    if (entry->flag)
        return;
    printf("    '%s --%s'", command, entry->name);
    if (entry->letter)
        printf(" | '%s -%c'", command, entry->letter);
    if (entry->choices)
        printf(") words='%s' ;;\n", option_choice_names(entry, " ").text);
    else
        puts(takes_path(entry) ? ") ;;" : ") compopt +o default ;;");
}

static void write_bash_name(const char *command, const option *entry) {
    (void)command;
    printf(" --%s", entry->name);
}

static void write_bash(void) {
    fputs("_samebits() {\n"
          "    local current=$2 previous=${COMP_WORDS[COMP_CWORD - 1]} words=\n"
          "    # Bash splits --name=value into three words.\n"
          "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
          "    local place=\"${COMP_WORDS[1]} $previous\"\n"
          "    ((COMP_CWORD == 1)) && place='help help'\n"
          "    case $place in\n"
          "    'help help') words='--help --version",
          stdout);
    for (const usage *const *each = command_table; *each; each++)
        printf(" %s", (*each)->name);
    puts("' ;;");
    for (const usage *const *each = command_table; *each; each++) {
        write_options(write_bash_value, *each);
        printf("    '%s '*) [[ $current == -* ]] && words='", (*each)->name);
        write_options(write_bash_name, *each);
        puts("' ;;");
    }
    puts("    esac\n"
         "    # shellcheck disable=SC2207 # macOS's bash has no mapfile\n"
         "    COMPREPLY=($(compgen -W \"$words\" -- \"$current\"))\n"
         "}\n"
         "complete -o default -F _samebits samebits");
}

/* Zsh: each form of an option is one quoted argument of _arguments. */

static const help_escapes in_zsh = {
    ['\''] = "'\\''", ['\\'] = "\\\\", ['['] = "\\[", [']'] = "\\]", [':'] = "\\:",
};

static void write_zsh_form(const option *entry, const char *dashes, const char *name,
                           const char *joint) {
    printf("            '%s%s%s%s[", entry->texts ? "*" : "", dashes, name,
           entry->flag ? "" : joint);
    help_print_escaped(entry->help, in_zsh);
    putchar(']');
    if (entry->choices)
        printf(":%s:(%s)", entry->name, option_choice_names(entry, " ").text);
    else if (!entry->flag)
        printf(":%s:%s", entry->name, takes_path(entry) ? "_files" : " ");
    puts("' \\");
}

static void write_zsh_option(const char *command, const option *entry) {
    (void)command;
    write_zsh_form(entry, "--", entry->name, "=");
    if (entry->letter)
        write_zsh_form(entry, "-", (char[]){entry->letter, '\0'}, "+");
}

static void write_zsh(void) {
    puts("#compdef samebits\n"
         "_samebits() {\n"
         "    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
         "        local -a entries=(");
    for (const usage *const *each = command_table; *each; each++) {
        printf("            '%s:", (*each)->name);
        help_print_escaped((*each)->summary, in_zsh);
        puts("'");
    }
    puts("        )\n"
         "        _describe command entries\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    for (const usage *const *each = command_table; *each; each++) {
        printf("    %s)\n        _arguments -S \\\n", (*each)->name);
        write_options(write_zsh_option, *each);
        puts("            '*:file:_files' ;;");
    }
    puts("    esac\n"
         "}\n"
         "# The file is either loaded from $fpath, as the function's body, or sourced.\n"
         "if [[ $funcstack[1] == _samebits ]]; then\n"
         "    _samebits \"$@\"\n"
         "else\n"
         "    compdef _samebits samebits\n"
         "fi");
}

/* Fish: one `complete` for each command and each option. */

static const help_escapes in_fish = {['\''] = "\\'", ['\\'] = "\\\\"};

static void write_fish_description(const char *text) {
    fputs(" -d '", stdout);
    help_print_escaped(text, in_fish);
    puts("'");
}

static void write_fish_option(const char *command, const option *entry) {
    printf("complete -c samebits -n '__samebits_command_is %s' -l %s", command, entry->name);
    if (entry->letter)
        printf(" -s %c", entry->letter);
    if (!entry->flag)
        fputs(takes_path(entry) ? " -r" : " -x", stdout);
    if (entry->choices)
        printf(" -a '%s'", option_choice_names(entry, " ").text);
    write_fish_description(entry->help);
}

static void write_fish(void) {
    puts("function __samebits_command_is\n"
         "    set -l words (commandline -opc)\n"
         "    contains -- \"$words[2]\" $argv\n"
         "end");
    for (const usage *const *each = command_table; *each; each++) {
        printf("complete -c samebits -n '__samebits_command_is \"\" help' -f -a %s", (*each)->name);
        write_fish_description((*each)->summary);
        write_options(write_fish_option, *each);
    }
}

static int run(const arguments *given) {
    const char *shell = given->operands[0];
    if (strcmp(shell, "bash") == 0)
        write_bash();
    else if (strcmp(shell, "zsh") == 0)
        write_zsh();
    else if (strcmp(shell, "fish") == 0)
        write_fish();
    else
        return report_bad_input("the shell must be bash, zsh or fish, not '%s'", shell);
    return EXIT_OK;
}

const usage completion_usage = {
    .name = "completion",
    .summary = "Print the completion script for a shell",
    .synopsis = "completion bash|zsh|fish",
    .about = "Prints a script that makes the Tab key complete commands, flags and their values.",
    .example = "eval \"$(samebits completion bash)\"\nsamebits completion fish | source",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
