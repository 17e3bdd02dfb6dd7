#include "base/util.h"
#include "cli/command_table.h"
#include "cli/commands.h"

#include <stdio.h>
#include <string.h>

typedef void option_writer(const char *command, const option *entry);

static void write_options(option_writer *writer, const char *command, const usage *syntax,
                          const option *model_options) {
    static bool unused;
    static const option help[] = {{"help", NULL, "describe the command", 'h', .flag = &unused},
                                  {0}};
    const option *tables[] = {syntax->options, syntax->shared_options, model_options, help};
    for (size_t i = 0; i < SB_COUNT(tables); i++)
        for (const option *entry = tables[i]; entry && entry->name; entry++)
            writer(command, entry);
}

static bool takes_path(const option *entry) {
    return entry->value && (strcmp(entry->value, "FILE") == 0 || strcmp(entry->value, "DIR") == 0 ||
                            strcmp(entry->value, "MODEL") == 0);
}

static void print_choices(const option *entry) {
    for (const option_choice *choice = entry->choices; choice->name; choice++)
        printf("%s%s", choice == entry->choices ? "" : " ", choice->name);
}

/* Bash: where nothing matches, `complete -o default` offers file names. */

static void write_bash_value(const char *command, const option *entry) {
    if (entry->flag)
        return;
    printf("    '%s --%s'", command, entry->name);
    if (entry->letter)
        printf(" | '%s -%c'", command, entry->letter);
    if (entry->choices) {
        fputs(") words='", stdout);
        print_choices(entry);
        puts("' ;;");
    } else {
        puts(takes_path(entry) ? ") ;;" : ") compopt +o default ;;");
    }
}

static void write_bash_name(const char *command, const option *entry) {
    (void)command;
    printf(" --%s", entry->name);
}

static void write_bash_command(const char *command, const usage *syntax, const option *model) {
    write_options(write_bash_value, command, syntax, model);
    printf("    '%s '*) [[ $current == -* ]] && words='", command);
    write_options(write_bash_name, command, syntax, model);
    puts("' ;;");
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
    for (const command_entry *entry = command_table; entry->name; entry++)
        printf(" %s", entry->name);
    puts("' ;;");
    command_table_describe(write_bash_command);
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
    if (entry->choices) {
        printf(":%s:(", entry->name);
        print_choices(entry);
        putchar(')');
    } else if (!entry->flag) {
        printf(":%s:%s", entry->name, takes_path(entry) ? "_files" : " ");
    }
    puts("' \\");
}

static void write_zsh_option(const char *command, const option *entry) {
    (void)command;
    write_zsh_form(entry, "--", entry->name, "=");
    if (entry->letter)
        write_zsh_form(entry, "-", (char[]){entry->letter, '\0'}, "+");
}

static void write_zsh_command(const char *command, const usage *syntax, const option *model) {
    printf("    %s)\n        _arguments -S \\\n", command);
    write_options(write_zsh_option, command, syntax, model);
    puts("            '*:file:_files' ;;");
}

static void write_zsh(void) {
    puts("#compdef samebits\n"
         "_samebits() {\n"
         "    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
         "        local -a entries=(");
    for (const command_entry *entry = command_table; entry->name; entry++) {
        printf("            '%s:", entry->name);
        help_print_escaped(entry->summary, in_zsh);
        puts("'");
    }
    puts("        )\n"
         "        _describe command entries\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    command_table_describe(write_zsh_command);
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
    if (entry->choices) {
        fputs(" -a '", stdout);
        print_choices(entry);
        putchar('\'');
    }
    write_fish_description(entry->help);
}

static void write_fish_command(const char *command, const usage *syntax, const option *model) {
    write_options(write_fish_option, command, syntax, model);
}

static void write_fish(void) {
    puts("function __samebits_command_is\n"
         "    set -l words (commandline -opc)\n"
         "    contains -- \"$words[2]\" $argv\n"
         "end");
    for (const command_entry *entry = command_table; entry->name; entry++) {
        printf("complete -c samebits -n '__samebits_command_is \"\" help' -f -a %s", entry->name);
        write_fish_description(entry->summary);
    }
    command_table_describe(write_fish_command);
}

int command_completion(char **argv) {
    const usage syntax = {
        .synopsis = "completion bash|zsh|fish",
        .about =
            "Prints a script that makes the Tab key complete commands, flags and their values.",
        .example = "eval \"$(samebits completion bash)\"\nsamebits completion fish | source",
        .min_operands = 1,
        .max_operands = 1,
    };
    arguments given;
    if (!options_parse(&syntax, argv, &given))
        return given.exit;

    const char *shell = given.operands[0];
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
